// Shows the camera: WebRTC video while its frames arrive, and otherwise JPEGs fetched by JSON-RPC.

import { fetchSessionInfo } from "./token.js";
import { WebRtcSession } from "./webrtc_session.js";
import { $, show } from "./dom.js";
import { attachAudio } from "./audio.js";
import { poll } from "./subscriptions.js";
import { SILENT_MS, Stopwatch, repeat, sleep } from "./timers.js";

const CHECK_MS = 200;
const CONNECT_MS = 3000;
const STILL_MS = 100;
const STEP_MS = 1000;
const RETRY_MS = 1000;
const LONGEST_RETRY_MS = 15000;
const NO_CONSENT = "The camera is off until the robot's owner gives consent. Driving works without it.";
const WAITING = "Waiting for the camera";
const NO_PICTURE = "No picture is arriving";
const BLOCKED = "the network may be blocking it";
const ELSEWHERE = "someone else has it, and it goes to whoever drives";
const TAKEN = "one media session"; // mediad's reason has these words if another peer has the video.
const STEP_CAUSES = {
  encoder: "the robot could not send it in time",
  loop: "the robot needs its processor to balance",
  heat: "the robot's processor is hot",
};

const video = $("video");
const sinceVideo = new Stopwatch();
const sinceStill = new Stopwatch();
const sinceStart = new Stopwatch();

function onVideoFrame() {
  sinceVideo.restart();
  display("video");
}
video.requestVideoFrameCallback?.(function onShown() {
  onVideoFrame();
  video.requestVideoFrameCallback(onShown);
});
// A hidden tab gets no video frames, so allow time for them to resume before falling back to JPEGs.
document.addEventListener("visibilitychange", () => sinceStart.restart());

// Cover a frozen picture, so that nobody steers the robot by an out-of-date view.
setInterval(() => Math.min(sinceVideo.ms, sinceStill.ms) > SILENT_MS && display("nothing"), CHECK_MS);

/** Shows the camera until the connection ends. `connection.webrtc` holds the WebRTC session. */
export async function watchCamera(connection) {
  const { session, signal } = connection;
  signal.addEventListener("abort", () => {
    connection.webrtc?.end();
    show("no-picture", "Not connected");
    display("nothing");
  });
  while (!session.consent && !signal.aborted) {
    show("no-picture", NO_CONSENT);
    await sleep(RETRY_MS);
    session.consent = await fetchSessionInfo().then(({ consent }) => consent, () => false);
  }
  if (signal.aborted) return;
  show("no-picture", WAITING);
  sinceStart.restart();
  repeat(STILL_MS, signal, () => needsStills() && takeStill(connection));
  const missing = missingFeature();
  if (missing) return explainStills(`this browser has no ${missing}`);
  poll(connection, "media.status", STEP_MS, (status) => explainStep(status.video));
  if (!video.requestVideoFrameCallback) countFrames(connection);
  await keepWebRtcConnected(connection).catch(() => explainStills("this browser blocks WebRTC"));
}

function missingFeature() {
  if (!window.RTCPeerConnection) return "WebRTC";
  const codecs = RTCRtpReceiver.getCapabilities?.("video")?.codecs;
  return codecs && !codecs.some(({ mimeType }) => mimeType === "video/H264") ? "H.264 for WebRTC" : "";
}

/** Notices the video's frames in a browser that does not report each one. */
function countFrames(connection) {
  let before = 0;
  repeat(CHECK_MS, connection.signal, async () => {
    const count = (await connection.webrtc?.countVideoFrames()) ?? 0;
    if (count > before && !video.paused) onVideoFrame();
    before = count;
  });
}

async function keepWebRtcConnected(connection) {
  const { rpc, session, signal } = connection;
  let delayMs = RETRY_MS;
  explainStills(BLOCKED);
  while (!signal.aborted) {
    const webrtc = (connection.webrtc = new WebRtcSession(connection, (track) => {
      if (track.kind === "audio") return attachAudio(webrtc, track, session);
      explainStills(BLOCKED); // The video is ours now, so no other reason is left.
      video.srcObject = new MediaStream([track]);
      rpc.call("media.video").then(turnUpright, () => webrtc.end());
    }));
    const isTaken = (await webrtc.ended).includes(TAKEN);
    video.srcObject = null; // A track that ends shows one black frame, which would count as live.
    if (signal.aborted) return;
    explainStills(isTaken ? ELSEWHERE : BLOCKED);
    delayMs = webrtc.control ? RETRY_MS : Math.min(2 * delayMs, LONGEST_RETRY_MS);
    // mediad gives the video to whoever is driving, so a driver asks again without the delay.
    for (let waitedMs = 0; waitedMs < delayMs; waitedMs += RETRY_MS / 2) {
      await sleep(RETRY_MS / 2);
      if (isTaken && connection.holdsLease) break;
    }
  }
}

function explainStills(reason) {
  show("video-note", reason && `No live video or sound: ${reason}.`);
}

function explainStep(step) {
  if (!step?.reason) return show("video-step", "");
  const format = `${step.width}×${step.height} at ${step.fps} fps (step ${step.number} of ${step.last})`;
  show("video-step", `The video is reduced to ${format}: ${STEP_CAUSES[step.reason]}.`);
}

function turnUpright({ rotate }) {
  video.style.rotate = `${rotate}deg`;
  video.classList.toggle("sideways", rotate % 180 !== 0);
}

function needsStills() {
  return !document.hidden && sinceVideo.ms > SILENT_MS && sinceStart.ms > CONNECT_MS;
}

/** Fetches one JPEG. Only one is requested at a time, so a slow link builds up no backlog. */
async function takeStill({ rpc, signal }) {
  try {
    const { data } = await rpc.call("media.get_frame");
    $("still").src = `data:image/jpeg;base64,${data}`;
    await $("still").decode();
    sinceStill.restart();
    if (needsStills()) display("stills");
  } catch {
    if (!signal.aborted) show("no-picture", NO_PICTURE);
    await sleep(RETRY_MS);
  }
}

function display(what) {
  if (document.body.dataset.showing === what) return;
  document.body.dataset.showing = what;
  if (what !== "nothing" && $("no-picture").textContent === WAITING) show("no-picture", NO_PICTURE);
  show("source", { video: "Live video", stills: "Still pictures", nothing: "" }[what]);
}
