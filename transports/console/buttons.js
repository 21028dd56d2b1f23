// Makes a button work for any finger. A browser sends no click while another finger is down.

import { Stopwatch } from "./timers.js";

const CLICK_DELAY_MS = 500; // A click this soon after a handled pointer event repeats that press.
const sinceHandled = new Stopwatch();
let cancelCount = 0;

/** Makes each press that has begun do nothing when it ends. */
export function cancelPresses() {
  cancelCount++;
}

/** Calls `act` when a press ends on the button, or with `atOnce` when it begins. */
export function onPress(button, act, { atOnce = false } = {}) {
  let press = null;
  const isEnabled = () => !button.matches(":disabled");

  button.onpointerdown = ({ pointerId }) => {
    if (!isEnabled()) return;
    press = { pointerId, cancelCount };
    if (atOnce) act();
  };
  button.onpointerup = ({ pointerId, pointerType, clientX, clientY }) => {
    if (pointerId !== press?.pointerId) return;
    const isOver = atOnce || press.cancelCount !== cancelCount;
    press = null;
    if (!isOver && pointerType !== "touch") return; // A click follows.
    sinceHandled.restart();
    if (!isOver && isEnabled() && document.elementFromPoint(clientX, clientY) === button) act();
  };
  button.onclick = ({ detail }) => {
    const isFromKeyboard = detail === 0;
    if (isEnabled() && (isFromKeyboard || sinceHandled.ms > CLICK_DELAY_MS)) act();
  };
  // A browser clicks the focused button for each auto-repeat of Enter.
  button.onkeydown = (event) => {
    if (event.repeat && event.key === "Enter") event.preventDefault();
  };
}
