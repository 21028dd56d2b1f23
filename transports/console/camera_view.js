// The picture: video while its frames keep coming, and otherwise JPEGs over `/agent`.

import { askSession } from "./token.js";
import { Call } from "./webrtc_session.js";
import { $, show } from "./dom.js";
import { offerSound } from "./audio.js";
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
// A hidden tab is shown no frames, which is no reason to fall back.
document.addEventListener("visibilitychange", () => sinceStart.restart());

// Whoever drives by the picture must not be left with an old one.
setInterval(() => Math.min(sinceVideo.ms, sinceStill.ms) > FROZEN_MS && display("nothing"), 200);

/** Sets `visit.call` to the WebRTC session of the moment. */
export async function watchCamera(visit) {
  const { session, signal } = visit;
  signal.addEventListener("abort", () => {
    visit.call?.end();
    explain("Not connected");
  });
  while (!session.consent && !signal.aborted) {
    explain(NO_CONSENT);
    await sleep(RETRY_MS);
    session.consent = await askSession().then(({ consent }) => consent, () => false);
  }
  if (signal.aborted) return;
  explain("Waiting for the camera");
  sinceStart.restart();
  repeat(STILL_MS, signal, () => needsStills() && takeStill(visit));
  if (window.RTCPeerConnection) await keepCalling(visit);
}

async function keepCalling(visit) {
  const { rpc, session, signal } = visit;
  let wait = RETRY_MS;
  while (!signal.aborted) {
    const call = (visit.call = new Call(session, (track) => {
      if (track.kind === "audio") return offerSound(call, track, session);
      video.srcObject = new MediaStream([track]);
      rpc.call("media.video").then(turnUpright, () => call.end());
    }));
    $("source").title = await call.ended;
    wait = call.control ? RETRY_MS : Math.min(2 * wait, LONGEST_RETRY_MS);
    await sleep(wait);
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

/** One at a time, so a slow link gets fewer pictures and not older ones. */
async function takeStill({ rpc, signal }) {
  try {
    const { data, width, height } = await rpc.call("media.get_frame");
    fitOverlays(width / height);
    $("still").src = `data:image/jpeg;base64,${data}`;
    await $("still").decode();
    sinceStill.restart();
    explain("Waiting for the camera");
    if (needsStills()) display("stills");
  } catch (error) {
    if (!signal.aborted) explain(error.message);
    await sleep(RETRY_MS);
  }
}

function display(what) {
  if ($("view").dataset.showing === what) return;
  $("view").dataset.showing = what;
  show("source", { video: "Live video", stills: "JPEG fallback", nothing: "" }[what]);
}

function explain(text) {
  show("no-picture", text);
}
