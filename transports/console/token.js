// Keeps the access token from the page's URL, and adds it to each request to the robot.

const TIMEOUT_MS = 5000;

// Store the token so that a reload works, and remove it from the address bar, where others see it.
const tokenInUrl = new URLSearchParams(location.search).get("token");
if (tokenInUrl !== null) {
  sessionStorage.setItem("token", tokenInUrl);
  history.replaceState(null, "", location.pathname);
}
const token = sessionStorage.getItem("token");

/** mediad ends this page's name with it, which tells two pages with one token apart. */
export const PAGE_ID = crypto.getRandomValues(new Uint32Array(1))[0].toString(36);

export class NotAdmittedError extends Error {}
export class NotReadyError extends Error {}

/** Fetches what this token may do. Unlike a refused WebSocket, a refused fetch gives its status. */
export async function fetchSessionInfo() {
  const response = await fetch(address("session"), { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.ok) return response.json();
  throw [401, 403].includes(response.status) ? new NotAdmittedError() : new NotReadyError();
}

export function openSocket(route) {
  return new WebSocket(address(route).replace(/^http/, "ws"));
}

function address(route) {
  const url = new URL(route, location.href);
  if (token !== null) url.searchParams.set("token", token);
  url.searchParams.set("page", PAGE_ID);
  return url.href;
}
