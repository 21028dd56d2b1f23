// Keeps the JSON-RPC WebSocket (`/agent`) connected, and measures how well it works.

import { NotAdmittedError, NotReadyError, fetchSessionInfo, openSocket } from "./token.js";
import { show } from "./dom.js";
import { Rpc } from "./rpc.js";
import { SILENT_MS, Stopwatch, repeat, sleep } from "./timers.js";

const API_VERSION = 68;
const RETRY_MS = 1000;
const OPEN_TIMEOUT_MS = 5000;
const PING_MS = 300;
const STOPPING_CLOSE_CODE = 1001;

const LABELS = {
  connecting: ["Connecting", ""],
  slow: ["Slow link", "warn"],
  silent: ["No answer", "bad"],
  refused: ["Not admitted", "bad"],
};

class SocketRefusedError extends Error {}

export class Link {
  #connection = null;
  #failure = "connecting";
  #roundTripMs = 0;
  #sincePing = null; // A Stopwatch, while a ping is unanswered.

  /** "up", "slow" or "silent" while connected, and otherwise why there is no connection. */
  get state() {
    if (!this.#connection) return this.#failure;
    const { rpc, session } = this.#connection;
    if (rpc.sinceMessage.ms > SILENT_MS) return "silent";
    return Math.max(this.#roundTripMs, this.#sincePing?.ms ?? 0) > session.max_round_trip_ms ? "slow" : "up";
  }

  show() {
    const { state } = this;
    if (state === "up") show("link", `${Math.ceil(this.#roundTripMs)} ms`, "good");
    else show("link", ...(LABELS[state] ?? ["Reconnecting", "bad"]));
  }

  /**
   * Calls `onConnect({rpc, session, signal, onRefusal})` for each new connection. `signal` aborts
   * when that connection ends. This method returns only if the robot refuses the token.
   */
  async stayConnected(onConnect, onRefusal) {
    while (this.#failure !== "refused") {
      try {
        const { code } = await this.#run(await fetchSessionInfo(), onConnect, onRefusal);
        this.#failure = code === STOPPING_CLOSE_CODE ? "stopped" : "down";
      } catch (error) {
        const failure = failureOf(error);
        if (failure !== "down" || this.#failure !== "stopped") this.#failure = failure;
      }
      await sleep(RETRY_MS);
    }
  }

  /** Resolves to the close event, or to the error of a ping. */
  async #run(session, onConnect, onRefusal) {
    const socket = openSocket("agent");
    const rpc = new Rpc(socket, onRefusal);
    const aborter = new AbortController();
    const { signal } = aborter;
    try {
      await new Promise((resolve, reject) => {
        socket.onopen = resolve;
        socket.onclose = socket.onerror = () => reject(new SocketRefusedError());
        setTimeout(() => reject(new Error("no answer")), OPEN_TIMEOUT_MS);
      });
      this.#connection = { rpc, session, signal, onRefusal };
      this.#roundTripMs = 0;
      onConnect(this.#connection);
      // A browser takes minutes to notice a dead network, so detect it by an unanswered call.
      return await new Promise((resolve) => {
        socket.onclose = resolve;
        repeat(PING_MS, signal, () => this.#ping(rpc).catch(resolve));
      });
    } finally {
      this.#connection = null;
      aborter.abort();
      rpc.close();
    }
  }

  async #ping(rpc) {
    this.#sincePing = new Stopwatch();
    this.#sincePing.restart();
    await rpc.call("hello", { api_version: API_VERSION });
    this.#roundTripMs = this.#sincePing.ms;
    this.#sincePing = null;
  }
}

function failureOf(error) {
  if (error instanceof NotAdmittedError) return "refused";
  if (error instanceof NotReadyError) return "starting";
  // A browser hides why a WebSocket was refused. The token has just worked, which leaves the limit on peers.
  return error instanceof SocketRefusedError ? "full" : "down";
}
