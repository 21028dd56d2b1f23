// Shows who is driving the robot, and how it is moving.

import { show, humanize } from "./dom.js";
import { capitalize, isThisPage, nameOf } from "./messages.js";

// The other limits are either routine, or have a condition that explains them.
const LIMITS = { depth: "obstacle ahead", thermal: "slowed by heat", dead_band: "too slow for this gait" };

export function showMotion({ holder, halted_by, move, policy, safety }) {
  if (halted_by) show("holder", "Halted", "bad");
  else if (isThisPage(holder)) show("holder", "You are driving", "good");
  else if (holder) show("holder", `${capitalize(nameOf(holder))} is driving`, "warn");
  else show("holder", "Nobody is driving");

  const [vx, vy, vyaw] = move.applied;
  const speed = Math.round(100 * Math.hypot(vx, vy));
  const stepping = speed ? `walking at ${speed} cm/s` : vyaw ? "turning" : "standing";
  const gait = move.limited_by?.includes("dead_band") ? "standing" : stepping;
  const activities = { walk: gait, stand: gait, sit: "sitting", homing: "standing up", held: "holding its pose" };
  const doing = safety.fallen ? "fallen" : safety.limp ? "limp" : (activities[policy] ?? humanize(policy));
  const limits = move.requested.some(Boolean) ? (move.limited_by ?? []) : [];
  show("motion", capitalize([doing, ...limits.map((limit) => LIMITS[limit])].filter(Boolean).join(" · ")));
}
