// The speed slider, whose top is the most that the robot's gait and settings allow.

import { $, show } from "./dom.js";

const slider = $("speed");
let limits = [[-0.3, 0.3], [-0.2, 0.2], [-1.5, 1.5]]; // Until the robot has given its own.
let boosts = [1, 1, 1]; // An axis on which the gait needs more of its range to start gets more.
let isChosen = false;

slider.oninput = () => {
  isChosen = true;
  showValue();
};
slider.onpointerup = () => slider.blur(); // Free the arrow keys for driving.

/** Takes the result of `robot.policies`. */
export function setSpeeds({ twist_limits, default_speeds }) {
  if (!twist_limits) return;
  limits = twist_limits;
  const shares = default_speeds.map((speed, number) => speed / limits[number][1] || 0);
  boosts = shares.map((share) => Math.max(1, share / shares[0] || 1));
  if (!isChosen) slider.value = 100 * shares[0];
  showValue();
}

/** Turns input axes, from -1 to 1, into the params of `robot.move`. */
export function twistFor({ ahead = 0, sidestep = 0, turn = 0 }) {
  const [vx, vy, vyaw] = [ahead, sidestep, turn].map((axis, number) => {
    const [lowest, highest] = limits[number];
    const share = Math.min(1, (boosts[number] * slider.value) / 100);
    return Math.abs(axis) * (axis < 0 ? lowest : highest) * share;
  });
  return { vx, vy, vyaw };
}

function showValue() {
  show("speed-value", `${(100 * twistFor({ ahead: 1 }).vx).toFixed(0)} cm/s`);
}
