// Reads a gamepad that is connected to the browser's machine and has the standard layout.

import { outsideDeadZone } from "./joystick.js";

const AXES = ["turn", "ahead", "lookLeft", "lookUp"];
const FACE_BUTTONS = 4;

export class Gamepad {
  #onStop;
  #centred = false;
  #pressed = false;

  constructor(onStop) {
    this.#onStop = onStop;
  }

  read() {
    const pad = navigator.getGamepads?.().find((each) => each?.mapping === "standard");
    if (!pad) {
      this.release();
      return [];
    }
    const wasPressed = this.#pressed;
    this.#pressed = pad.buttons.slice(0, FACE_BUTTONS).some(({ pressed }) => pressed);
    if (this.#pressed && !wasPressed) this.#onStop();
    const values = AXES.map((axis, number) => [axis, -outsideDeadZone(pad.axes[number])]);
    this.#centred ||= values.every(([, value]) => value === 0);
    return this.#centred ? values : [];
  }

  /** Ignore the sticks until they have been centred. */
  release() {
    this.#centred = false;
  }
}
