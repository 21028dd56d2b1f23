// Lists what the user should know about the link and the robot, the most urgent first.
//
// A condition has a `tone` and a `text`. Its `verdict`, if any, replaces "Healthy", and its `action`
// names a button of status_panel.js.

import { humanize } from "./dom.js";
import { nameOf, sentence, withoutCommands } from "./messages.js";

export const LOW_PERCENT = 20;
const POWER_OFF_NS = 6e9; // The power goes a few seconds after the robot has sat down.

const LINK_TEXTS = {
  connecting: "Connecting to the robot.",
  silent: "The robot has stopped answering. Driving from this page has ended.",
  down: "There is no link to the robot. Check that it is on, and on this network. This page keeps trying.",
  stopped: "The robot is restarting or has powered off. This page keeps trying.",
  full: "The robot has too many connections. Close another page, or wait.",
  starting: "The robot is not admitting anyone yet. This page keeps trying.",
  refused: "This link has no working token. Ask the robot's owner for a new link.",
};

// The commands that a fault's next step may name, with any button that does the same.
const COMMANDS = [
  ['run "robotctl robot reboot-motors"', "hold the robot and press Restart servos", "restart"],
  ['run "robotctl robot relax"', "press Relax", "relax"],
  ['run "robotctl calibrate"', "calibrate the robot again"],
];

/**
 * `state` is the last one received, however old, and `shutdownNs` the time of the last one that
 * showed a shutdown. Those two, `health` and `policies` may be null.
 */
export function listConditions(facts) {
  const { link, state, shutdownNs, robotIsSilent } = facts;
  const limits = state?.move.limited_by ?? [];
  const isLost = link in LINK_TEXTS || robotIsSilent;
  const isShuttingDown = shutdownNs !== null && state.t_ns - shutdownNs < POWER_OFF_NS;
  const ranOut = isLost && limits.includes("battery");
  if ((isShuttingDown || ranOut) && link !== "refused") return [powerOff(limits, isLost)];
  if (link in LINK_TEXTS) {
    const tone = link === "connecting" ? "" : "bad";
    return [{ id: "link", tone, verdict: "Unknown", text: LINK_TEXTS[link] }];
  }
  if (robotIsSilent) {
    // robotd has no state to send until it has read the servos, but its health says why.
    if (facts.healthIsFresh && facts.health?.degraded) return faults(facts.health).sort(byUrgency);
    const text = "The robot's motion control is not answering. If it does not come back, switch the robot off and on.";
    return [{ id: "robot", tone: "bad", verdict: "No answer", text }];
  }
  if (!state) return [];
  return [
    state.halted_by && { id: "halt", tone: "bad", text: `Halted by ${nameOf(state.halted_by)}.`, action: "resume" },
    ...problems(facts, limits).sort(byUrgency),
  ].filter(Boolean);
}

const TONES = ["bad", "warn"];

/** Of two with one tone, the one with a button goes first, as a phone shows only the first in full. */
function byUrgency(one, other) {
  const buttonFirst = ({ action }) => (action ? 0 : 1);
  return TONES.indexOf(one.tone) - TONES.indexOf(other.tone) || buttonFirst(one) - buttonFirst(other);
}

function problems({ link, state, health, policies, depthIsSilent }, limits) {
  const found = [battery(health, limits), heat(health, policies, limits), ...faults(health)].filter(Boolean);
  // A button to get up would only be refused while something keeps the robot down.
  if (!found.some(({ tone }) => tone === "bad")) found.unshift(posture(state, policies));
  if (link === "slow") {
    found.push({ id: "slow", tone: "warn", text: "The link is too slow to drive. Move closer to the wifi." });
  }
  if (depthIsSilent) {
    const text = "The depth sensor has stopped answering, so the robot may refuse to walk forward.";
    found.push({ id: "depth", tone: "warn", verdict: "No depth", text });
  }
  return found.filter(Boolean);
}

function powerOff(limits, isLost) {
  const [during, after] = limits.includes("battery")
    ? ["The battery is empty, so the robot is sitting down to power off. Charge it.",
       "The battery ran out, so the robot has powered off. Charge it, then switch it on."]
    : ["The robot is sitting down, to power off or restart.",
       "The robot has shut down. If it does not come back, switch it on."];
  return { id: "off", tone: "bad", verdict: isLost ? "Off" : "Shutting down", text: isLost ? after : during };
}

function battery(health, limits) {
  const percent = health?.battery?.percent;
  if (limits.includes("battery")) {
    return { id: "battery", tone: "bad", verdict: "Battery empty", text: "The battery is empty. Charge it." };
  }
  const text = `The battery is at ${percent}%. Charge it soon: when it is empty, the robot sits and powers off.`;
  return percent < LOW_PERCENT && { id: "battery", tone: "warn", verdict: "Battery low", text };
}

function heat(health, policies, limits) {
  if (!limits.includes("thermal")) return null;
  const motors = health?.limited_by?.includes("thermal") && health.motors; // Health may be a second older.
  const servo = motors ? `The ${humanize(motors.hottest)} servo is at ${motors.max_c.toFixed(0)} °C` : "A servo is hot";
  if (policies?.sitting || policies?.enabled === false) {
    return { id: "heat", tone: "bad", verdict: "Too hot", text: `${servo}. Let the robot rest until it has cooled.` };
  }
  const text = `${servo}, so the robot is slowed. Let it rest, or it will sit down.`;
  return { id: "heat", tone: "warn", verdict: "Hot", text };
}

function faults(health) {
  if (!health) return [];
  const { healthy, degraded, reason = "", faults = [] } = health;
  const verdict = healthy || degraded ? "Degraded" : "Unhealthy";
  const listed = faults.map(({ part, cause, next_step, disabling }) => {
    const [command, words, action] = COMMANDS.find(([each]) => next_step.includes(each)) ?? [];
    const step = withoutCommands(command ? next_step.replace(command, words) : next_step);
    const text = sentence(`${humanize(part)} ${cause}: ${step}`);
    return { id: part + cause, tone: disabling ? "bad" : "warn", verdict, text, action };
  });
  if (healthy || faults.some(({ part, cause }) => reason.startsWith(`${part} ${cause}`))) return listed;
  return [...listed, { id: "reason", tone: "warn", verdict, text: sentence(withoutCommands(reason)) }];
}

function posture({ policy, safety }, policies) {
  if (policy === "homing") return { id: "posture", tone: "warn", text: "The robot is standing up." };
  if (policies?.enabled === false) {
    const text = safety.fallen ? "The robot has fallen." : "The robot is not standing by itself.";
    return { id: "posture", tone: "warn", text, action: "enable" };
  }
  return policies?.sitting && { id: "posture", tone: "warn", text: "The robot is sitting. To walk, press Sit or rise." };
}
