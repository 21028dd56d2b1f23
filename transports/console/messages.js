// Words the robot's answers for a person who has this page's buttons, and no shell.

import { PAGE_ID } from "./token.js";

export const BUSY_ERROR = 1;
export const INTERNAL_ERROR = -32603;
const PERMISSION_ERROR = 14;
export const PUSH_AGAIN = "Let go, then push again.";

// By the `cause` of a result or of `robot.refused`, or by the `code` of an error.
const TEXTS = {
  halted: "The robot is halted. Press Resume first.",
  lease_held: "Someone else is driving. Wait for them, or press STOP.",
  stopped: `The robot was stopped. ${PUSH_AGAIN}`,
  shutting_down: "The robot is shutting down.",
  battery_empty: "The battery is empty. Charge it.",
  too_hot: "A servo is too hot. Let it cool.",
  hardware_fault: "The robot cannot move until its fault is fixed.",
  not_enabled: "The robot is not standing. Press Stand up first.",
  fallen: "The robot has fallen. Press Stand up first.",
  seated: "The robot is sitting. Press Sit or rise first.",
  busy: "The robot is busy. Try again in a moment.",
  unsupported: "This robot cannot do that.",
  slow_link: "The link is too slow, so the robot ignored that. Try again.",
  no_consent: "That needs the camera, which the owner has not opened to the network.",
  blocked: "The robot cannot get there, as its way is blocked.",
  lost_target: "The robot cannot see the ball. Turn it towards the ball first.",
  taken_over: "Someone else has taken over.",
  timed_out: "The robot did not get there in time.",
  cancelled: "That was cancelled by another command.",
  deadman: "The link stalled, so the robot stopped. Try again.",
  too_many: "Too many behaviours are on. Switch one off first.",
  ignored: "The robot does not walk until its skill has ended.",
  too_slow: "That is too slow for this gait. Raise the speed.",
  skill_continues: "The skill that had begun will finish, as cutting it short would topple the robot.",
  not_saved: "It could not be saved, so a restart of the robot may undo it.",
  servos_unreachable: "Some servos are not answering, and may stay stiff.",
  [BUSY_ERROR]: "The robot is busy. Try again in a moment.",
  [PERMISSION_ERROR]: "This link does not allow that.",
};
const NO_ANSWER = "The robot did not answer, so that may not have been done.";
const SKILL_WORDS = "runs to its end"; // A result has one cause, but its reason may hold this remark too.
const CANNOT_RESUME = "This page cannot undo that halt. Resume it from where it was made, or on the robot.";

const DRIVERS = {
  gamepad: () => "the gamepad",
  local: (name) => `${name} on the robot`,
  app: (name) => `a phone (${name})`,
  network: (name) => name.replace(/^(.*) at .* #\w+$/, "another page ($1)"),
  flock: () => "the flock",
};

/** Explains a refusal, a remark on an accepted command, or an error. `method` is optional. */
export function explain({ cause, code, reason, holder }, method) {
  if (cause === "halted" && method === "robot.resume") return CANNOT_RESUME;
  if (cause === "not_saved" && reason?.includes(SKILL_WORDS)) return `${TEXTS.skill_continues} ${TEXTS.not_saved}`;
  if (cause === "lease_held" && holder) return sentence(`${nameOf(holder)} is driving. Wait, or press STOP`);
  return TEXTS[cause] ?? TEXTS[code] ?? (reason ? sentence(withoutCommands(reason)) : NO_ANSWER);
}

export const isThisPage = (driver) => driver?.rank === "network" && driver.name.endsWith(` #${PAGE_ID}`);

export function nameOf(driver) {
  if (isThisPage(driver)) return "you";
  if (driver.behaviour) return `the behaviour ${driver.behaviour}`;
  const name = driver.name.replace(/\p{Bidi_Control}/gu, ""); // These would reverse the words after the name.
  return DRIVERS[driver.rank]?.(name) ?? name;
}

/** Drops each clause that names a shell command, from text that has no wording of its own here. */
export const withoutCommands = (text) => text.replace(/[:;,][^:;,"]*"robotctl [^"]*"/g, "");

export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const sentence = (text) => `${capitalize(text)}.`;
