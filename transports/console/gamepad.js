// Reads a gamepad that is connected to the browser's machine and has the standard layout.

import { outsideDeadZone } from "./joystick.js";

const AXES = ["turn", "ahead", "lookLeft", "lookUp"];
const FACE_BUTTONS = 4;

const findPad = () => navigator.getGamepads?.().find((each) => each?.mapping === "standard");

export class Gamepad {
  #centred = false;
  #pressed = [];

  /** Whether a face button has gone down since the last call. */
  takeStopPress() {
    const wasPressed = this.#pressed;
    this.#pressed = findPad()?.buttons.slice(0, FACE_BUTTONS).map(({ pressed }) => pressed) ?? [];
    return this.#pressed.some((pressed, number) => pressed && !wasPressed[number]);
  }

  read() {
    const pad = findPad();
    if (!pad) {
      this.release();
      return [];
    }
    const values = AXES.map((axis, number) => [axis, -outsideDeadZone(pad.axes[number])]);
    this.#centred ||= values.every(([, value]) => value === 0);
    return this.#centred ? values : [];
  }

  /** Ignore the sticks until they have been centred. */
  release() {
    this.#centred = false;
  }
}
