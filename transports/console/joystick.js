// An on-screen joystick, for a finger or a mouse.

const TRAVEL = 0.32; // Full deflection, as a fraction of the joystick's width.
const DEAD_ZONE = 0.15;
const MOVED_PX = 8;

/** Applies the dead zone, and rescales so that the result runs smoothly from -1 to 1. */
export function outsideDeadZone(value) {
  return (Math.sign(value) * Math.max(0, Math.abs(value) - DEAD_ZONE)) / (1 - DEAD_ZONE);
}

export class Joystick {
  #element;
  #axes;
  #pointer = null;
  #box; // Where the joystick was when it was pressed.
  #deflection = { up: 0, left: 0 };

  /** `up` and `left` name the command axes that those two directions control. */
  constructor(element, { up, left }) {
    this.#element = element;
    this.#axes = { up, left };
    element.onpointerdown = (event) => {
      if (this.#pointer !== null || event.button !== 0) return;
      this.#pointer = event.pointerId;
      this.#box = element.getBoundingClientRect();
      this.#onMove(event);
    };
    element.oncontextmenu = (event) => event.preventDefault();
    addEventListener("pointermove", (event) => event.pointerId === this.#pointer && this.#onMove(event));
    for (const type of ["pointerup", "pointercancel"]) {
      addEventListener(type, ({ pointerId }) => pointerId === this.#pointer && this.release());
    }
    // A half turn of the phone moves the thumb on the page, and leaves the joystick where it was.
    addEventListener("orientationchange", () => this.release());
  }

  read() {
    if (this.#pointer !== null && this.#hasMoved()) this.release();
    return Object.entries(this.#axes).map(([way, axis]) => [axis, outsideDeadZone(this.#deflection[way])]);
  }

  release() {
    this.#pointer = null;
    this.#deflection = { up: 0, left: 0 };
  }

  /** Draws the knob at the sum of all inputs, so the keyboard and the gamepad move it too. */
  draw(axes) {
    const [up, left] = [axes[this.#axes.up], axes[this.#axes.left]];
    const length = Math.max(1, Math.hypot(up, left));
    this.#element.style.setProperty("--x", -left / length);
    this.#element.style.setProperty("--y", -up / length);
    this.#element.classList.toggle("pushed", Boolean(up || left));
  }

  /** Whether a rotation or a resize has moved the joystick away from under the thumb. */
  #hasMoved() {
    const { x, y } = this.#element.getBoundingClientRect();
    return Math.hypot(x - this.#box.x, y - this.#box.y) > MOVED_PX;
  }

  #onMove({ clientX, clientY }) {
    const { x, y, width, height } = this.#box;
    const up = (y + height / 2 - clientY) / (TRAVEL * width);
    const left = (x + width / 2 - clientX) / (TRAVEL * width);
    const length = Math.max(1, Math.hypot(up, left));
    this.#deflection = { up: up / length, left: left / length };
  }
}
