// The Listen and Talk buttons, for the robot's microphone and speaker. Both start switched off.

import { onPress } from "./buttons.js";
import { $, notice } from "./dom.js";

const listen = $("listen");
const talk = $("talk");
const speaker = $("sound");
let microphone = null;
let webrtc = null;

onPress(talk, () => (microphone ? stopTalking() : startTalking()));
onPress(listen, () => {
  speaker.muted = !speaker.muted;
  listen.setAttribute("aria-pressed", !speaker.muted);
  if (!speaker.muted) speaker.play();
});

/** Plays the robot's audio track, and shows the buttons until the WebRTC session ends. */
export async function attachAudio(newWebrtc, track, session) {
  webrtc = newWebrtc;
  speaker.srcObject = new MediaStream([track]);
  listen.hidden = false;
  talk.hidden = session.kind !== "drive";
  await webrtc.ended;
  listen.hidden = talk.hidden = true;
  stopTalking();
}

async function startTalking() {
  if (!navigator.mediaDevices) return notice("The browser allows the microphone only on an HTTPS page.");
  talk.disabled = true;
  try {
    [microphone] = (await navigator.mediaDevices.getUserMedia({ audio: true })).getTracks();
    await webrtc.setMicrophone(microphone);
    talk.setAttribute("aria-pressed", true);
  } catch {
    stopTalking();
    notice("The browser found no microphone, or may not use it.");
  }
  talk.disabled = false;
}

function stopTalking() {
  microphone?.stop();
  microphone = null;
  talk.setAttribute("aria-pressed", false);
}
