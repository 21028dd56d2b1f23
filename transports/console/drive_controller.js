// Adds up the joystick, keyboard and gamepad inputs, and sends the sum to the robot while any input
// is held. Whatever interrupts the driving releases the inputs, so only a new press starts it again.

import { cancelPresses } from "./buttons.js";
import { Gamepad } from "./gamepad.js";
import { Keyboard } from "./keyboard.js";
import { $, notice } from "./dom.js";
import { Joystick } from "./joystick.js";
import { INTERNAL_ERROR, PUSH_AGAIN, explain, isThisPage, nameOf } from "./messages.js";
import { twistFor } from "./speed_slider.js";
import { SILENT_MS, Stopwatch, sleep } from "./timers.js";

const TICK_MS = 50;
const ZERO_REPEATS = 4; // WebRTC's `teleop` channel is lossy, so the final zero is repeated.
const LEASE_MS = 3000; // Longer than a driver's lease on the legs or the head lasts in robotd.
const DEADMAN_MS = 500;
const WEBRTC_ANSWER_MS = 2000;
const KEEP_GOAL_MS = 50;
const NOT_SENT = "The robot is not answering, so that was not sent.";
const INTERRUPTED = `Driving was interrupted. ${PUSH_AGAIN}`;

// Each function turns input axes, from -1 to 1, into the params of `robot.move` or `robot.head`.
const PARTS = {
  move: twistFor,
  head: (axes) => ({ head_pitch: -0.8 * axes.lookUp, head_yaw: 0.8 * axes.lookLeft }),
};

const isPushed = (values) => Object.values(values).some(Boolean);

function sumByAxis(pushes) {
  const axes = { ahead: 0, sidestep: 0, turn: 0, lookUp: 0, lookLeft: 0 };
  for (const [axis, value] of pushes) axes[axis] += value;
  for (const axis in axes) axes[axis] = Math.max(-1, Math.min(1, axes[axis]));
  return axes;
}

export class DriveController {
  #connection = null;
  #webrtc = null; // The WebRTC session that carries our commands, or null for the WebSocket.
  #zerosToSend = { move: 0, head: 0 };
  #sinceCommand = new Stopwatch();
  #sinceInput = new Stopwatch();
  #sinceState = new Stopwatch();
  #isHeld = false;
  #isObeyed = false; // Whether the robot has been seen to follow the twist that is being held.
  #lastStopNs;
  #stopCount = 0;
  #goal = null; // A token for the goal that this page is keeping alive.
  #sticks = [
    new Joystick($("walk"), { up: "ahead", left: "turn" }),
    new Joystick($("look"), { up: "lookUp", left: "lookLeft" }),
  ];
  #gamepad = new Gamepad();
  #inputs;
  #onStop;

  /** `onStop` is called for a stop key or a gamepad's stop button. */
  constructor(onStop) {
    this.#onStop = onStop;
    this.#inputs = [...this.#sticks, new Keyboard(() => this.#tick(), onStop), this.#gamepad];
    setInterval(() => this.#tick(), TICK_MS);
    addEventListener("blur", () => this.releaseAll());
    addEventListener("pagehide", () => this.releaseAll());
    document.addEventListener("visibilitychange", () => this.releaseAll());
  }

  /** Each JSON-RPC client that may have carried a command of ours. */
  get channels() {
    return [this.#connection?.rpc, this.#connection?.webrtc?.control].filter((rpc) => rpc?.open);
  }

  /** Use a new connection. Inputs that are already held are ignored until pressed again. */
  attach(connection) {
    this.releaseAll();
    this.#connection = connection;
    this.#sinceState = new Stopwatch();
    connection.signal.addEventListener("abort", () => {
      this.releaseAll();
      this.#connection = null;
      this.#webrtc = null;
    });
  }

  /** Ends this page's own driving, and nobody else's. */
  releaseAll() {
    for (const input of this.#inputs) input.release();
    if (this.#goal) this.#zerosToSend.move = ZERO_REPEATS;
    this.#goal = null;
    this.#sinceInput = new Stopwatch();
    this.#send([]);
  }

  /** Ends every press. Answers to earlier commands are dropped, as they would hide the stop's answer. */
  prepareToStop() {
    this.#stopCount++;
    cancelPresses();
    this.releaseAll();
  }

  /** Calls a method, and says why if the robot does not accept it. */
  async act(method, params) {
    this.releaseAll();
    notice("");
    // A command that waited for a silent robot would move it by surprise.
    if (!this.#canDrive) return notice(NOT_SENT);
    this.#sinceCommand.restart();
    const stopCount = this.#stopCount;
    const outcome = await this.#call(method, params).catch((error) => error);
    if (stopCount === this.#stopCount && (!outcome.accepted || outcome.cause)) notice(explain(outcome, method));
  }

  /** Starts a goal, and keeps it alive until it ends, or anything releases this page's inputs. */
  async follow(method, params) {
    this.releaseAll();
    notice("");
    if (!this.#canDrive) return notice(NOT_SENT);
    const goal = Symbol();
    this.#goal = goal;
    this.#zerosToSend.move = 0; // A zero would cancel the goal.
    const ask = (...call) => {
      this.#sinceCommand.restart();
      return this.#call(...call).catch((error) => error);
    };
    let outcome = await ask(method, params);
    while (this.#goal === goal && outcome.goal && !outcome.goal.cause) {
      await sleep(KEEP_GOAL_MS);
      if (this.#goal === goal) outcome = await ask("robot.keepGoal", { id: outcome.goal.id });
    }
    if (this.#goal !== goal) return;
    this.#goal = null;
    if (outcome.goal?.cause !== "reached") notice(explain(outcome.goal ?? outcome));
  }

  onState({ holder, halted_by, last_stop, move }) {
    const isNewStop = this.#sinceState.ms < Infinity && last_stop?.t_ns !== this.#lastStopNs;
    if (this.#sinceState.ms > SILENT_MS) this.#interrupt(INTERRUPTED);
    this.#sinceState.restart();
    this.#lastStopNs = last_stop?.t_ns;
    const isFollowing = isThisPage(holder) && !move.limited_by?.includes("deadman");
    if (halted_by) {
      this.#interrupt(explain({ cause: "halted" }));
    } else if (isNewStop && last_stop && !isThisPage(last_stop.by)) {
      this.#interrupt(`Stopped by ${nameOf(last_stop.by)}. ${PUSH_AGAIN}`);
    } else if (this.#isObeyed && !isFollowing) {
      this.#interrupt(holder && !isThisPage(holder) ? explain({ cause: "lease_held", holder }) : INTERRUPTED);
    } else if (isFollowing && move.requested.some(Boolean)) {
      this.#isObeyed = this.#zerosToSend.move === ZERO_REPEATS;
    }
  }

  /** Takes the refusal of a notification. Those of the zeros that follow a release do not matter. */
  onRefusal(refusal) {
    // An internal error means that some service is down, which its own panel shows.
    if (this.#sinceInput.ms > SILENT_MS || refusal.code === INTERNAL_ERROR) return;
    this.releaseAll();
    notice(explain(refusal));
  }

  get #canDrive() {
    return this.#connection !== null && this.#sinceState.ms < SILENT_MS;
  }

  /**
   * The `control` channel would deliver a command however long it had been stalled, and mediad cannot
   * tell its age. So a session that does not answer is ended.
   */
  #call(method, params) {
    const webrtc = this.#webrtc;
    if (!webrtc) return this.#connection.rpc.call(method, params);
    const timer = setTimeout(() => webrtc.end(), WEBRTC_ANSWER_MS);
    return webrtc.control.call(method, params).finally(() => clearTimeout(timer));
  }

  #interrupt(reason) {
    if (!this.#isHeld) return;
    this.releaseAll();
    notice(reason);
  }

  #tick() {
    if (this.#gamepad.takeStopPress()) this.#onStop();
    this.#chooseChannel();
    // A gamepad keeps reporting to a window that has lost the focus, so check for that here.
    if (document.hidden || !document.hasFocus()) return this.releaseAll();
    // If the browser has stalled, the robot has stopped by its deadman meanwhile.
    if (this.#sinceInput.ms > DEADMAN_MS) this.#interrupt(INTERRUPTED);
    const pushes = this.#inputs.flatMap((input) => input.read()).filter(([, value]) => value !== 0);
    if (this.#canDrive || pushes.length === 0) return this.#send(pushes);
    this.releaseAll();
    notice(INTERRUPTED);
  }

  /** `pushes` has an `[axis, value]` for each held input. Opposite ones are held, though their sum is zero. */
  #send(pushes) {
    const axes = sumByAxis(pushes);
    const drives = this.#connection?.session.kind === "drive";
    for (const stick of this.#sticks) stick.draw(drives ? axes : sumByAxis([]));
    const wasHeld = this.#isHeld;
    this.#isHeld = drives && pushes.length > 0;
    if (!drives) return;
    if (this.#isHeld) {
      if (!wasHeld) notice("");
      if (this.#goal) this.#zerosToSend.move = ZERO_REPEATS;
      this.#goal = null;
      this.#sinceInput.restart();
      this.#sinceCommand.restart();
    }
    const parts = this.#partsToSend(axes);
    if (this.#zerosToSend.move < ZERO_REPEATS) this.#isObeyed = false;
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
    const webrtc = this.#connection?.webrtc;
    if (this.#webrtc && !this.#webrtc.canSteer) {
      this.#interrupt(INTERRUPTED);
      this.#webrtc = null;
    } else if (webrtc?.canSteer && this.#sinceCommand.ms > LEASE_MS) {
      this.#webrtc = webrtc;
    }
  }

  #partsToSend(axes) {
    const parts = {};
    for (const [part, paramsFor] of Object.entries(PARTS)) {
      const params = paramsFor(axes);
      if (isPushed(params)) {
        this.#zerosToSend[part] = ZERO_REPEATS;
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
