// Reads the driving keys. They are bound by physical position, so they suit any keyboard layout.

const BINDINGS = {
  KeyW: ["ahead", 1],
  KeyS: ["ahead", -1],
  KeyA: ["turn", 1],
  KeyD: ["turn", -1],
  ArrowUp: ["ahead", 1],
  ArrowDown: ["ahead", -1],
  ArrowLeft: ["turn", 1],
  ArrowRight: ["turn", -1],
  KeyZ: ["sidestep", 1],
  KeyC: ["sidestep", -1],
  KeyI: ["lookUp", 1],
  KeyK: ["lookUp", -1],
  KeyJ: ["lookLeft", 1],
  KeyL: ["lookLeft", -1],
};
const STOPS = ["Space", "Escape"];

export class Keyboard {
  #held = new Set();

  constructor(onChange, onStop) {
    addEventListener("keydown", (event) => {
      const { code, target } = event;
      if (STOPS.includes(code)) {
        event.preventDefault();
        if (!event.repeat) onStop();
      } else if (event.ctrlKey || event.metaKey || event.altKey) {
        this.release(); // During a shortcut, the browser may not report a keyup.
      } else if (code in BINDINGS && !(target.type === "range" && code.startsWith("Arrow"))) {
        event.preventDefault();
        // Ignore auto-repeat, so that a key held through a stop has to be pressed again.
        if (!event.repeat) this.#held.add(code);
      }
      if (!event.repeat) onChange();
    });
    addEventListener("keyup", (event) => {
      if (STOPS.includes(event.code)) event.preventDefault(); // Space would click a focused button.
      if (this.#held.delete(event.code)) onChange();
    });
  }

  read() {
    return [...this.#held].map((code) => BINDINGS[code]);
  }

  release() {
    this.#held.clear();
  }
}
