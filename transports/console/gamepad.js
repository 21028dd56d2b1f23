// A gamepad on the browser's machine, in the standard layout.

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
    const pushes = AXES.map((axis, number) => [axis, -outsideDeadZone(pad.axes[number])]);
    this.#centred ||= pushes.every(([, value]) => value === 0);
    return this.#centred ? pushes : [];
  }

  /** Its sticks count for nothing until they have been centred. */
  release() {
    this.#centred = false;
  }
}
