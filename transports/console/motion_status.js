// Shows who is driving the robot, and how it is moving.

import { $, show, humanize } from "./dom.js";

/**
 * `holder` is the client that controls the robot. `driving` is true if this page has just sent a
 * drive command. The holder's name alone cannot identify this page, because the name comes from the
 * access token, and several pages may share one token.
 */
export function showMotion({ holder, halted_by, move, policy, safety }, session, driving) {
  const ours = driving && holder?.rank === "network" && holder.name.startsWith(`${session.name} at `);
  if (halted_by) show("holder", `Halted by ${named(halted_by)}`, "bad");
  else if (ours) show("holder", "You are driving", "good");
  else if (holder) show("holder", `${named(holder)} is driving`, "warn");
  else show("holder", "Nobody is driving");
  $("halt").hidden = Boolean(halted_by);
  $("resume").hidden = !halted_by;

  const [vx, vy, vyaw] = move.applied;
  const moving = vx || vy || vyaw;
  const doing = policy === "walk" && !moving ? "standing" : humanize(policy);
  const facts = [safety.fallen ? "fallen" : safety.limp ? "limp" : doing];
  if (moving) facts.push(`${Math.hypot(vx, vy).toFixed(2)} m/s`, `${vyaw.toFixed(1)} rad/s`);
  const limits = (move.limited_by ?? []).filter((limit) => limit !== "deadman");
  if (limits.length) facts.push(`limited by ${limits.map(humanize).join(", ")}`);
  show("motion", facts.join(" · "));
}

const named = ({ name, rank }) => `${name} [${rank}]`;
