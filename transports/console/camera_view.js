// Shows the camera: WebRTC video while its frames arrive, and otherwise JPEGs fetched by JSON-RPC.

import { fetchSessionInfo } from "./token.js";
import { WebRtcSession } from "./webrtc_session.js";
import { $, show } from "./dom.js";
import { attachAudio } from "./audio.js";
import { Stopwatch, repeat, sleep } from "./timers.js";

const FROZEN_MS = 1000;
const CONNECT_MS = 3000;
const STILL_MS = 100;
const RETRY_MS = 1000;
const LONGEST_RETRY_MS = 15000;
const NO_CONSENT = 'The camera is closed. Its owner can open it with "robotctl consent on".';

const video = $("video");
const sinceVideo = new Stopwatch();
const sinceStill = new Stopwatch();
const sinceStart = new Stopwatch();

function onVideoFrame() {
  sinceVideo.restart();
  display("video");
  video.requestVideoFrameCallback(onVideoFrame);
}
video.requestVideoFrameCallback(onVideoFrame);
// A hidden tab gets no video frames, so allow time for them to resume before falling back to JPEGs.
document.addEventListener("visibilitychange", () => sinceStart.restart());

// Cover a frozen picture, so that nobody steers the robot by an out-of-date view.
setInterval(() => Math.min(sinceVideo.ms, sinceStill.ms) > FROZEN_MS && display("nothing"), 200);

/** Shows the camera until the connection ends. `connection.webrtc` holds the WebRTC session. */
export async function watchCamera(connection) {
  const { session, signal } = connection;
  signal.addEventListener("abort", () => {
    connection.webrtc?.end();
    show("no-picture", "Not connected");
  });
  while (!session.consent && !signal.aborted) {
    show("no-picture", NO_CONSENT);
    await sleep(RETRY_MS);
    session.consent = await fetchSessionInfo().then(({ consent }) => consent, () => false);
  }
  if (signal.aborted) return;
  show("no-picture", "Waiting for the camera");
  sinceStart.restart();
  repeat(STILL_MS, signal, () => needsStills() && takeStill(connection));
  if (window.RTCPeerConnection) await keepWebRtcConnected(connection);
}

async function keepWebRtcConnected(connection) {
  const { rpc, session, signal } = connection;
  let delayMs = RETRY_MS;
  while (!signal.aborted) {
    const webrtc = (connection.webrtc = new WebRtcSession(session, (track) => {
      if (track.kind === "audio") return attachAudio(webrtc, track, session);
      video.srcObject = new MediaStream([track]);
      rpc.call("media.video").then(turnUpright, () => webrtc.end());
    }));
    $("source").title = await webrtc.ended;
    delayMs = webrtc.control ? RETRY_MS : Math.min(2 * delayMs, LONGEST_RETRY_MS);
    await sleep(delayMs);
  }
}

function turnUpright({ width, height, rotate }) {
  video.style.rotate = `${rotate}deg`;
  const sideways = video.classList.toggle("sideways", rotate % 180 !== 0);
  fitOverlays(sideways ? height / width : width / height);
}

function fitOverlays(aspect) {
  $("view").style.setProperty("--aspect", aspect);
}

function needsStills() {
  return !document.hidden && sinceVideo.ms > FROZEN_MS && sinceStart.ms > CONNECT_MS;
}

/** Fetches one JPEG. Only one is requested at a time, so a slow link builds up no backlog. */
async function takeStill({ rpc, signal }) {
  try {
    const { data, width, height } = await rpc.call("media.get_frame");
    fitOverlays(width / height);
    $("still").src = `data:image/jpeg;base64,${data}`;
    await $("still").decode();
    sinceStill.restart();
    show("no-picture", "Waiting for the camera");
    if (needsStills()) display("stills");
  } catch (error) {
    if (!signal.aborted) show("no-picture", error.message);
    await sleep(RETRY_MS);
  }
}

function display(what) {
  if ($("view").dataset.showing === what) return;
  $("view").dataset.showing = what;
  show("source", { video: "Live video", stills: "JPEG fallback", nothing: "" }[what]);
}
