// Adds up the inputs, and repeats them to the robot for as long as they are held.

import { Gamepad } from "./gamepad.js";
import { Keyboard } from "./keyboard.js";
import { $, notice } from "./dom.js";
import { Stick } from "./joystick.js";
import { Stopwatch } from "./timers.js";

const TICK_MS = 50;
const RESTS = 4; // `teleop` loses messages, so letting go is said several times.
const LEASE_MS = 3000; // Longer than either lease lasts.

// The params of `robot.move` and `robot.head`, for axes from -1 to 1. The robot clips them.
const PARTS = {
  move: (axes, speed) => ({
    vx: 0.3 * speed * axes.ahead,
    vy: 0.2 * speed * axes.sidestep,
    vyaw: 1.5 * speed * axes.turn,
  }),
  head: (axes) => ({ head_pitch: -0.8 * axes.lookUp, head_yaw: 0.8 * axes.lookLeft }),
};

export class Pilot {
  #visit = null;
  #wire = null;
  #restsOwed = { move: 0, head: 0 };
  #sinceMoved = new Stopwatch();
  #sticks = [
    new Stick($("walk"), { up: "ahead", left: "turn" }),
    new Stick($("look"), { up: "lookUp", left: "lookLeft" }),
  ];
  #inputs = [
    ...this.#sticks,
    new Keyboard(() => this.#tick(), () => this.stop()),
    new Gamepad(() => this.stop()),
  ];

  constructor() {
    setInterval(() => this.#tick(), TICK_MS);
    addEventListener("blur", () => this.letGo());
    addEventListener("pagehide", () => this.letGo());
    document.addEventListener("visibilitychange", () => this.letGo());
    // A second finger makes no click, and a click waits for the finger to lift.
    $("stop").onpointerdown = () => this.stop();
    $("stop").onclick = ({ detail }) => detail === 0 && this.stop();
    $("speed").onpointerup = ({ target }) => target.blur(); // Gives the arrow keys back.
  }

  get hasJustDriven() {
    return this.#sinceMoved.ms < LEASE_MS;
  }

  /** Whatever was held while the robot was away must be let go before it counts. */
  board(visit) {
    this.letGo();
    this.#visit = visit;
    visit.signal.addEventListener("abort", () => {
      this.letGo();
      this.#visit = this.#wire = null;
    });
  }

  /** Ends this page's own driving, and nobody else's. */
  letGo() {
    for (const input of this.#inputs) input.release();
    this.#send(this.#sum([]));
  }

  /** Stops the robot, whoever is driving. */
  async stop() {
    this.letGo();
    if (await this.#ask(this.#visit?.rpc, "robot.stop")) notice("Stopped");
  }

  /** Resolves to whether the robot accepted, having shown the reason if not. */
  act(method, params) {
    this.letGo();
    this.#sinceMoved.restart();
    return this.#ask(this.#wire?.control ?? this.#visit?.rpc, method, params);
  }

  async #ask(rpc, method, params) {
    try {
      if (!rpc) throw new Error("The robot is not connected");
      const { accepted, reason } = await rpc.call(method, params);
      if (!accepted) notice(reason);
      return accepted;
    } catch (error) {
      notice(error.message);
      return false;
    }
  }

  #tick() {
    // A gamepad goes on reporting to a window that has lost the focus.
    if (document.hidden || !document.hasFocus()) return this.letGo();
    this.#send(this.#sum(this.#inputs.flatMap((input) => input.read())));
  }

  #sum(pushes) {
    const axes = { ahead: 0, sidestep: 0, turn: 0, lookUp: 0, lookLeft: 0 };
    for (const [axis, value] of pushes) axes[axis] += value;
    for (const axis in axes) axes[axis] = Math.max(-1, Math.min(1, axes[axis]));
    return axes;
  }

  #send(axes) {
    const drives = this.#visit?.session.kind === "drive";
    for (const stick of this.#sticks) stick.draw(drives ? axes : this.#sum([]));
    if (!drives) return;
    this.#chooseWire();
    const parts = this.#partsToSend(axes);
    if (this.#wire) {
      if (Object.keys(parts).length) this.#wire.steer(parts);
    } else {
      for (const part in parts) this.#visit.rpc.notify(`robot.${part}`, parts[part]);
    }
  }

  /** To the robot, WebRTC and `/agent` are rival drivers: so never change up in mid-stride. */
  #chooseWire() {
    const { call } = this.#visit;
    if (this.#wire && !this.#wire.steers) {
      if (this.#restsOwed.move) this.#wire.steer({ move: {} }); // It may still get through.
      this.#wire = null;
    } else if (call?.steers && !this.hasJustDriven) {
      this.#wire = call;
    }
  }

  #partsToSend(axes) {
    const parts = {};
    for (const [part, paramsFor] of Object.entries(PARTS)) {
      const params = paramsFor(axes, $("speed").value / 100);
      if (Object.values(params).some(Boolean)) {
        this.#restsOwed[part] = RESTS;
        this.#sinceMoved.restart();
      } else if (this.#restsOwed[part] > 0) {
        this.#restsOwed[part]--;
      } else {
        continue;
      }
      parts[part] = params;
    }
    return parts;
  }
}
