// Adds up the joystick, keyboard and gamepad inputs, and sends the sum to the robot while any input
// is held.

import { Gamepad } from "./gamepad.js";
import { Keyboard } from "./keyboard.js";
import { $, notice } from "./dom.js";
import { Joystick } from "./joystick.js";
import { Stopwatch } from "./timers.js";

const TICK_MS = 50;
const ZERO_REPEATS = 4; // WebRTC's `teleop` channel is lossy, so the final zero is repeated.
const LEASE_MS = 3000; // Longer than a driver's lease on the legs or the head lasts in robotd.

// Each function turns input axes, from -1 to 1, into the params of `robot.move` or `robot.head`.
// The robot clips the params to its own limits.
const PARTS = {
  move: (axes, speed) => ({
    vx: 0.3 * speed * axes.ahead,
    vy: 0.2 * speed * axes.sidestep,
    vyaw: 1.5 * speed * axes.turn,
  }),
  head: (axes) => ({ head_pitch: -0.8 * axes.lookUp, head_yaw: 0.8 * axes.lookLeft }),
};

export class DriveController {
  #connection = null;
  #webrtc = null; // The WebRTC session that carries our commands, or null for the WebSocket.
  #zerosToSend = { move: 0, head: 0 };
  #sinceMoved = new Stopwatch();
  #sticks = [
    new Joystick($("walk"), { up: "ahead", left: "turn" }),
    new Joystick($("look"), { up: "lookUp", left: "lookLeft" }),
  ];
  #inputs = [
    ...this.#sticks,
    new Keyboard(() => this.#tick(), () => this.stop()),
    new Gamepad(() => this.stop()),
  ];

  constructor() {
    setInterval(() => this.#tick(), TICK_MS);
    addEventListener("blur", () => this.releaseAll());
    addEventListener("pagehide", () => this.releaseAll());
    document.addEventListener("visibilitychange", () => this.releaseAll());
    // Stop on pointerdown, because a click fires only when the finger lifts, and never for a second
    // finger. The click handler is for the keyboard, whose clicks have a `detail` of 0.
    $("stop").onpointerdown = () => this.stop();
    $("stop").onclick = ({ detail }) => detail === 0 && this.stop();
    $("speed").onpointerup = ({ target }) => target.blur(); // Free the arrow keys for driving.
  }

  get hasJustDriven() {
    return this.#sinceMoved.ms < LEASE_MS;
  }

  /** Use a new connection. Inputs that are already held are ignored until pressed again. */
  attach(connection) {
    this.releaseAll();
    this.#connection = connection;
    connection.signal.addEventListener("abort", () => {
      this.releaseAll();
      this.#connection = null;
      this.#webrtc = null;
    });
  }

  /** Ends this page's own driving, and nobody else's. */
  releaseAll() {
    for (const input of this.#inputs) input.release();
    this.#send(this.#sum([]));
  }

  /** Stops the robot, whoever is driving. */
  async stop() {
    this.releaseAll();
    if (await this.#request(this.#connection?.rpc, "robot.stop")) notice("Stopped");
  }

  /** Calls a method. Resolves to whether the robot accepted it, and shows the reason if not. */
  act(method, params) {
    this.releaseAll();
    this.#sinceMoved.restart();
    return this.#request(this.#webrtc?.control ?? this.#connection?.rpc, method, params);
  }

  async #request(rpc, method, params) {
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
    // A gamepad keeps reporting to a window that has lost the focus, so check for that here.
    if (document.hidden || !document.hasFocus()) return this.releaseAll();
    this.#send(this.#sum(this.#inputs.flatMap((input) => input.read())));
  }

  #sum(values) {
    const axes = { ahead: 0, sidestep: 0, turn: 0, lookUp: 0, lookLeft: 0 };
    for (const [axis, value] of values) axes[axis] += value;
    for (const axis in axes) axes[axis] = Math.max(-1, Math.min(1, axes[axis]));
    return axes;
  }

  #send(axes) {
    const drives = this.#connection?.session.kind === "drive";
    for (const stick of this.#sticks) stick.draw(drives ? axes : this.#sum([]));
    if (!drives) return;
    this.#chooseChannel();
    const parts = this.#partsToSend(axes);
    if (this.#webrtc) {
      if (Object.keys(parts).length) this.#webrtc.steer(parts);
    } else {
      for (const part in parts) this.#connection.rpc.notify(`robot.${part}`, parts[part]);
    }
  }

  /**
   * Prefers WebRTC to the WebSocket. robotd treats the two as competing drivers, so this changes to
   * WebRTC only after the WebSocket's lease has expired.
   */
  #chooseChannel() {
    const { webrtc } = this.#connection;
    if (this.#webrtc && !this.#webrtc.canSteer) {
      if (this.#zerosToSend.move) this.#webrtc.steer({ move: {} }); // Try a last zero velocity.
      this.#webrtc = null;
    } else if (webrtc?.canSteer && !this.hasJustDriven) {
      this.#webrtc = webrtc;
    }
  }

  #partsToSend(axes) {
    const parts = {};
    for (const [part, paramsFor] of Object.entries(PARTS)) {
      const params = paramsFor(axes, $("speed").value / 100);
      if (Object.values(params).some(Boolean)) {
        this.#zerosToSend[part] = ZERO_REPEATS;
        this.#sinceMoved.restart();
      } else if (this.#zerosToSend[part] > 0) {
        this.#zerosToSend[part]--;
      } else {
        continue;
      }
      parts[part] = params;
    }
    return parts;
  }
}
