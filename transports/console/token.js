// The token, and the requests that carry it.

const PATIENCE_MS = 5000;

// Kept for this tab's reloads, and taken out of the address bar, which others may see.
const given = new URLSearchParams(location.search).get("token");
if (given !== null) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname);
}
const token = sessionStorage.getItem("token");

export class Unwelcome extends Error {}

/** What this token may do. A browser hides why a WebSocket was refused, but this says. */
export async function askSession() {
  const response = await fetch(address("session"), { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.ok) return response.json();
  const reason = (await response.text()).trim();
  throw [401, 403].includes(response.status) ? new Unwelcome(reason) : new Error(reason);
}

export function openSocket(route) {
  return new WebSocket(address(route).replace(/^http/, "ws"));
}

function address(route) {
  const url = new URL(route, location.href);
  if (token !== null) url.searchParams.set("token", token);
  return url.href;
}
