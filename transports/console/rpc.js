// JSON-RPC over a WebSocket or a data channel.

const PATIENCE_MS = 8000;

export class RpcError extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

export class Rpc {
  #wire;
  #nextId = 0;
  #awaited = new Map();
  #listeners = new Map();

  /** `onComplaint` hears why a notification was refused. */
  constructor(wire, onComplaint) {
    this.#wire = wire;
    this.on("robot.refused", ({ reason }) => onComplaint(new Error(reason)));
    wire.addEventListener("message", ({ data }) => {
      const { id, method, params, result, error } = JSON.parse(data);
      if (method) this.#listeners.get(method)?.(params);
      else if (id === null) onComplaint(new RpcError(error));
      else this.#settle(id, result, error);
    });
    wire.addEventListener("close", () => {
      for (const id of this.#awaited.keys()) this.#fail(id, "the connection was lost");
    });
  }

  get open() {
    return [WebSocket.OPEN, "open"].includes(this.#wire.readyState);
  }

  on(method, listener) {
    this.#listeners.set(method, listener);
  }

  notify(method, params = {}) {
    this.#send({ method, params });
  }

  call(method, params = {}) {
    const id = this.#nextId++;
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => this.#fail(id, `${method} got no answer`), PATIENCE_MS);
      this.#awaited.set(id, { resolve, reject, timer });
      if (!this.#send({ id, method, params })) this.#fail(id, "the robot is not connected");
    });
  }

  #send(message) {
    if (this.open) this.#wire.send(JSON.stringify({ jsonrpc: "2.0", ...message }));
    return this.open;
  }

  #fail(id, message) {
    this.#settle(id, undefined, { message });
  }

  #settle(id, result, error) {
    const call = this.#awaited.get(id);
    if (!call) return;
    this.#awaited.delete(id);
    clearTimeout(call.timer);
    if (error) call.reject(new RpcError(error));
    else call.resolve(result);
  }
}
