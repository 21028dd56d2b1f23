// Polls or subscribes for as long as a connection lasts, even if the service behind it restarts.

import { SILENT_MS, Stopwatch, repeat } from "./timers.js";

/** Call `method` every `ms`. */
export function poll({ rpc, signal }, method, ms, onResult, onError = () => {}) {
  repeat(ms, signal, () => rpc.call(method).then(onResult, onError));
}

/** Subscribes, and subscribes again whenever the events stop. */
export class Subscription {
  hasDelivered = false;
  #connection;
  #sinceEvent = new Stopwatch();

  constructor(connection, { method, params, event }, onEvent) {
    const { rpc, signal } = connection;
    this.#connection = connection;
    this.#sinceEvent.restart();
    rpc.on(event, (data) => {
      this.hasDelivered = true;
      this.#sinceEvent.restart();
      onEvent(data);
    });
    repeat(SILENT_MS, signal, () => this.isLive || rpc.call(method, params).catch(() => {}));
  }

  get isLive() {
    return this.hasDelivered && !this.#connection.signal.aborted && this.#sinceEvent.ms < SILENT_MS;
  }

  /** Whether the service is at fault: its events have stopped, and other messages still arrive. */
  get isSilent() {
    return this.#sinceEvent.ms - this.#connection.rpc.sinceMessage.ms > SILENT_MS;
  }
}
