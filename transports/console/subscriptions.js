// Keeps a panel fed for the length of a visit, through restarts of the service behind it.

import { Stopwatch, repeat } from "./timers.js";

const QUIET_MS = 1500;

/** Call `method` every `ms`. */
export function poll({ rpc, signal }, method, ms, onResult, onError = () => {}) {
  repeat(ms, signal, () => rpc.call(method).then(onResult, onError));
}

/** Subscribe, and again whenever the events stop. `onQuiet` gets the reason, if there is one. */
export function follow({ rpc, signal }, { method, params, event }, onEvent, onQuiet) {
  const quiet = new Stopwatch();
  rpc.on(event, (news) => {
    quiet.restart();
    onEvent(news);
  });
  repeat(QUIET_MS, signal, async () => {
    if (quiet.ms < QUIET_MS) return;
    const { unavailable, message } = await rpc.call(method, params).catch((error) => error);
    if (quiet.ms >= QUIET_MS) onQuiet(unavailable ?? message ?? "");
  });
}
