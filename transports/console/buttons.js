// Makes a button work for any finger. A browser sends no click while another finger is down.

import { Stopwatch } from "./timers.js";

const CLICK_DELAY_MS = 500; // A click this soon after a handled pointer event repeats that press.
const sinceHandled = new Stopwatch();

/** Calls `act` when a press ends on the button, or with `atOnce` when it begins. */
export function onPress(button, act, { atOnce = false } = {}) {
  let pointer = null;
  const actIfEnabled = () => button.matches(":disabled") || act();

  button.onpointerdown = (event) => {
    if (button.matches(":disabled") || !(atOnce || event.pointerType === "touch")) return;
    pointer = event.pointerId;
    if (atOnce) act();
  };
  button.onpointerup = (event) => {
    if (event.pointerId !== pointer) return;
    pointer = null;
    sinceHandled.restart();
    if (!atOnce && document.elementFromPoint(event.clientX, event.clientY) === button) actIfEnabled();
  };
  // A click from the keyboard has a `detail` of 0.
  button.onclick = ({ detail }) => (detail === 0 || sinceHandled.ms > CLICK_DELAY_MS) && actIfEnabled();
}
