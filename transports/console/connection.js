// Keeps the JSON-RPC WebSocket (`/agent`) connected, and shows its state in the page's header.

import { NotAdmittedError, fetchSessionInfo, openSocket } from "./token.js";
import { notice, show } from "./dom.js";
import { Rpc } from "./rpc.js";
import { Stopwatch, repeat, sleep } from "./timers.js";

const API_VERSION = 41;
const INTERNAL_ERROR = -32603;
const RETRY_MS = 1000;
const OPEN_TIMEOUT_MS = 5000;
const PING_MS = 1000;

/**
 * Calls `onConnect({rpc, session, signal})` for each new connection. `signal` aborts when that
 * connection ends. This function returns only if the robot refuses the token.
 */
export async function stayConnected(onConnect) {
  for (;;) {
    try {
      await runConnection(await fetchSessionInfo(), onConnect);
    } catch (error) {
      if (error instanceof NotAdmittedError) {
        showLinkState("refused", "Not admitted", "bad");
        notice(`Open a link with a working token: ${error.message}`, { lasting: true });
        return;
      }
      // Show only plain Errors. `fetch` throws a TypeError or a DOMException when the robot does
      // not answer, and the header's "Reconnecting" already covers that case.
      if (error.name === "Error") notice(error.message);
    }
    showLinkState("down", "Reconnecting", "bad");
    await sleep(RETRY_MS);
  }
}

export function showRefusal(error) {
  // An internal error usually means that a service is down, which its panel already shows.
  if (error.code !== INTERNAL_ERROR) notice(error.message);
}

async function runConnection(session, onConnect) {
  const socket = openSocket("agent");
  const rpc = new Rpc(socket, showRefusal);
  const aborter = new AbortController();
  const { signal } = aborter;
  try {
    await new Promise((resolve, reject) => {
      socket.onopen = resolve;
      socket.onclose = socket.onerror = () => reject(new Error("the robot may have too many peers"));
      setTimeout(() => reject(new Error("the robot is not answering")), OPEN_TIMEOUT_MS);
    });
    showLinkState("up", "Connected", "good");
    notice("");
    onConnect({ rpc, session, signal });
    // A browser takes minutes to notice a dead network, so detect it by an unanswered call.
    await new Promise((resolve) => {
      socket.onclose = resolve;
      repeat(PING_MS, signal, () => ping(rpc, session).catch(resolve));
    });
  } finally {
    aborter.abort();
    socket.close();
  }
}

async function ping(rpc, session) {
  const roundTrip = new Stopwatch();
  roundTrip.restart();
  const limitMs = session.max_round_trip_ms;
  const late = setTimeout(() => rpc.open && show("link", "Slow link", "warn"), limitMs);
  await rpc.call("hello", { api_version: API_VERSION }).finally(() => clearTimeout(late));
  if (roundTrip.ms < limitMs) show("link", `Connected · ${Math.ceil(roundTrip.ms)} ms`, "good");
}

function showLinkState(state, text, tone) {
  document.body.dataset.link = state;
  show("link", text, tone);
}
