// The connection to `/agent`, made again whenever it is lost.

import { Unwelcome, askSession, openSocket } from "./token.js";
import { notice, show } from "./dom.js";
import { Rpc } from "./rpc.js";
import { Stopwatch, repeat, sleep } from "./timers.js";

const API_VERSION = 41;
const INTERNAL_ERROR = -32603;
const RETRY_MS = 1000;
const OPEN_MS = 5000;
const BEAT_MS = 1000;

/**
 * Calls `onVisit({rpc, session, signal})` for each connection, whose `signal` aborts when it ends.
 * Returns only when the robot will not have this token.
 */
export async function stayConnected(onVisit) {
  for (;;) {
    try {
      await visit(await askSession(), onVisit);
    } catch (error) {
      if (error instanceof Unwelcome) {
        report("refused", "Not admitted", "bad");
        notice(`Open a link with a working token: ${error.message}`, { lasting: true });
        return;
      }
      // A TypeError or DOMException is the browser's word for no answer, which the lamp shows.
      if (error.name === "Error") notice(error.message);
    }
    report("down", "Reconnecting", "bad");
    await sleep(RETRY_MS);
  }
}

export function complain(error) {
  // A service that is down shows in its own panel.
  if (error.code !== INTERNAL_ERROR) notice(error.message);
}

async function visit(session, onVisit) {
  const socket = openSocket("agent");
  const rpc = new Rpc(socket, complain);
  const ending = new AbortController();
  const { signal } = ending;
  try {
    await new Promise((resolve, reject) => {
      socket.onopen = resolve;
      socket.onclose = socket.onerror = () => reject(new Error("the robot may have too many peers"));
      setTimeout(() => reject(new Error("the robot is not answering")), OPEN_MS);
    });
    report("up", "Connected", "good");
    notice("");
    onVisit({ rpc, session, signal });
    // A browser takes minutes to notice a dead network, and an unanswered call does not.
    await new Promise((resolve) => {
      socket.onclose = resolve;
      repeat(BEAT_MS, signal, () => beat(rpc, session).catch(resolve));
    });
  } finally {
    ending.abort();
    socket.close();
  }
}

async function beat(rpc, session) {
  const trip = new Stopwatch();
  trip.restart();
  const late = setTimeout(() => rpc.open && show("link", "Slow link", "warn"), session.max_round_trip_ms);
  await rpc.call("hello", { api_version: API_VERSION }).finally(() => clearTimeout(late));
  if (trip.ms < session.max_round_trip_ms) show("link", `Connected · ${Math.ceil(trip.ms)} ms`, "good");
}

function report(state, text, tone) {
  document.body.dataset.link = state;
  show("link", text, tone);
}
