// Listening to the robot's microphone, and talking through its speaker. Both start switched off.

import { $, notice } from "./dom.js";

const [listen, talk, speaker] = [$("listen"), $("talk"), $("sound")];
let microphone = null;

listen.onclick = () => {
  speaker.muted = !speaker.muted;
  listen.setAttribute("aria-pressed", !speaker.muted);
  if (!speaker.muted) speaker.play();
};

/** For as long as the call lasts. */
export async function offerSound(call, track, session) {
  speaker.srcObject = new MediaStream([track]);
  listen.hidden = false;
  talk.hidden = session.kind !== "drive";
  talk.onclick = () => (microphone ? hush() : speak(call));
  await call.ended;
  listen.hidden = talk.hidden = true;
  hush();
}

async function speak(call) {
  if (!navigator.mediaDevices) return notice("A browser lends its microphone only to an HTTPS page");
  talk.disabled = true;
  try {
    [microphone] = (await navigator.mediaDevices.getUserMedia({ audio: true })).getTracks();
    await call.speak(microphone);
    talk.setAttribute("aria-pressed", true);
  } catch (error) {
    hush();
    notice(`No microphone: ${error.message}`);
  }
  talk.disabled = false;
}

function hush() {
  microphone?.stop();
  microphone = null;
  talk.setAttribute("aria-pressed", false);
}
