// The speed slider, whose top is the most that the robot's gait and settings allow.

import { $, show } from "./dom.js";

const STARTING_M_PER_S = 0.12;

const slider = $("speed");
let limits = [[-0.3, 0.3], [-0.2, 0.2], [-1.5, 1.5]]; // Until the robot has given its own.
let isChosen = false;

slider.oninput = () => {
  isChosen = true;
  showValue();
};
slider.onpointerup = () => slider.blur(); // Free the arrow keys for driving.

/** Takes the lowest and highest vx, vy and vyaw, from `robot.policies`. */
export function setTwistLimits(newLimits) {
  if (!newLimits) return;
  limits = newLimits;
  if (!isChosen) slider.value = Math.min(100, (100 * STARTING_M_PER_S) / limits[0][1]);
  showValue();
}

/** Turns input axes, from -1 to 1, into the params of `robot.move`. */
export function twistFor({ ahead = 0, sidestep = 0, turn = 0 }) {
  const [vx, vy, vyaw] = [ahead, sidestep, turn].map((axis, number) => {
    const [lowest, highest] = limits[number];
    return (Math.abs(axis) * (axis < 0 ? lowest : highest) * slider.value) / 100;
  });
  return { vx, vy, vyaw };
}

function showValue() {
  show("speed-value", `${(100 * twistFor({ ahead: 1 }).vx).toFixed(0)} cm/s`);
}
