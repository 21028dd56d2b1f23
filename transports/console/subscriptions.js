// Polls or subscribes for as long as a connection lasts, even if the service behind it restarts.

import { Stopwatch, repeat } from "./timers.js";

const QUIET_MS = 1500;

/** Call `method` every `ms`. */
export function poll({ rpc, signal }, method, ms, onResult, onError = () => {}) {
  repeat(ms, signal, () => rpc.call(method).then(onResult, onError));
}

/**
 * Subscribes, and resubscribes whenever no event has come for QUIET_MS. If there is still no event
 * when the call is answered, `onQuiet` gets the reason that the answer gives, or "".
 */
export function subscribe({ rpc, signal }, { method, params, event }, onEvent, onQuiet) {
  const sinceEvent = new Stopwatch();
  rpc.on(event, (data) => {
    sinceEvent.restart();
    onEvent(data);
  });
  repeat(QUIET_MS, signal, async () => {
    if (sinceEvent.ms < QUIET_MS) return;
    const { unavailable, message } = await rpc.call(method, params).catch((error) => error);
    if (sinceEvent.ms >= QUIET_MS) onQuiet(unavailable ?? message ?? "");
  });
}
