// A JSON-RPC client over a WebSocket or a data channel.

import { Stopwatch } from "./timers.js";

const TIMEOUT_MS = 8000;

/** `code` is undefined if no answer came. */
export class RpcError extends Error {
  constructor({ code, message, data }) {
    super(message);
    this.code = code;
    this.cause = data?.cause;
  }
}

export class Rpc {
  /** The time since the last message of any kind. */
  sinceMessage = new Stopwatch();

  #channel;
  #nextId = 0;
  #pending = new Map();
  #listeners = new Map();

  /** `onRefusal` gets each refusal of a notification, and each error that belongs to no call. */
  constructor(channel, onRefusal) {
    this.#channel = channel;
    this.sinceMessage.restart();
    this.on("robot.refused", onRefusal);
    channel.addEventListener("message", ({ data }) => {
      this.sinceMessage.restart();
      const { id, method, params, result, error } = JSON.parse(data);
      if (method) this.#listeners.get(method)?.(params);
      else if (id === null) onRefusal(new RpcError(error));
      else this.#settle(id, result, error);
    });
    channel.addEventListener("close", () => this.close());
  }

  /** Fails the waiting calls now. On a dead link, the channel's own `close` event comes late. */
  close() {
    this.#channel.close();
    for (const id of this.#pending.keys()) this.#fail(id, "the connection was lost");
  }

  get open() {
    return [WebSocket.OPEN, "open"].includes(this.#channel.readyState);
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
      const timer = setTimeout(() => this.#fail(id, `${method} got no answer`), TIMEOUT_MS);
      this.#pending.set(id, { resolve, reject, timer });
      if (!this.#send({ id, method, params })) this.#fail(id, "the robot is not connected");
    });
  }

  #send(message) {
    if (this.open) this.#channel.send(JSON.stringify({ jsonrpc: "2.0", ...message }));
    return this.open;
  }

  #fail(id, message) {
    this.#settle(id, undefined, { message });
  }

  #settle(id, result, error) {
    const call = this.#pending.get(id);
    if (!call) return;
    this.#pending.delete(id);
    clearTimeout(call.timer);
    if (error) call.reject(new RpcError(error));
    else call.resolve(result);
  }
}
