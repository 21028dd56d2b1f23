// The console's entry point: on each new connection, connects every panel to its method or event.

import { BehaviourSwitches } from "./behaviour_switches.js";
import { onPress } from "./buttons.js";
import { watchCamera } from "./camera_view.js";
import { Link } from "./connection.js";
import { showDepth } from "./depth_panel.js";
import { $, show } from "./dom.js";
import { DriveController } from "./drive_controller.js";
import { showHealth } from "./health_panel.js";
import { isThisPage } from "./messages.js";
import { showMotion } from "./motion_status.js";
import { showTrail } from "./odometry_trail.js";
import { SkillButtons } from "./skill_buttons.js";
import { setSpeeds } from "./speed_slider.js";
import { StatusPanel } from "./status_panel.js";
import { StopButtons } from "./stop_buttons.js";
import { Subscription, poll } from "./subscriptions.js";
import { SILENT_MS, Stopwatch } from "./timers.js";

const STATE = { method: "robot.subscribe", params: { hz: 10 }, event: "robot.state" };
const DEPTH = { method: "tof.stream", event: "tof.frame" };
const REFRESH_MS = 100;
const HEALTH_MS = 1000;

const link = new Link();
const controller = new DriveController(() => stopButtons.stop());
const stopButtons = new StopButtons(controller);
const act = (method, params) => controller.act(method, params);
const skills = new SkillButtons(act);
const status = new StatusPanel(act);
const behaviours = new BehaviourSwitches();
onPress($("turn-left"), () => controller.follow("robot.turn", { angle: Math.PI / 2 }));
onPress($("turn-right"), () => controller.follow("robot.turn", { angle: -Math.PI / 2 }));
onPress($("approach"), () => controller.follow("robot.approach", {}));

// What was last heard from the robot. It outlasts a connection, which a power-off ends.
const known = { kind: null, state: null, shutdownNs: null, health: null, policies: null };
const sinceHealth = new Stopwatch();
let states = null;
let depths = null;

link.stayConnected(onConnect, (refusal) => controller.onRefusal(refusal));
// Silence sends no event, so whatever depends on it is drawn by a timer.
setInterval(refresh, REFRESH_MS);

function onConnect(connection) {
  Object.assign(known, { kind: connection.session.kind, state: null, shutdownNs: null, health: null, policies: null });
  controller.attach(connection);
  states = new Subscription(connection, STATE, (state) => {
    known.state = state;
    if (state.move.limited_by?.includes("shutdown")) known.shutdownNs = state.t_ns;
    connection.holdsLease = isThisPage(state.holder);
    controller.onState(state);
    showMotion(state);
    showTrail(state.odom);
  });
  depths = new Subscription(connection, DEPTH, showDepth);
  poll(connection, "robot.health", HEALTH_MS, onHealth, () => (known.health = null));
  poll(connection, "robot.policies", 500, onPolicies);
  poll(connection, "behaviour.list", 1000, (listed) => behaviours.show(connection.rpc, listed));
  poll(connection, "system.info", 5000, showName);
  watchCamera(connection);
}

function onHealth(health) {
  known.health = health;
  sinceHealth.restart();
  showHealth(health);
}

function onPolicies(policies) {
  known.policies = policies;
  skills.show(policies);
  setSpeeds(policies);
}

function showName({ name }) {
  show("name", name);
  document.title = `${name} · ducktroupe`;
}

function refresh() {
  const drives = known.kind === "drive" && states.isLive;
  // Some robots have no depth sensor. robotd's guard goes stale only on one that has.
  const hasDepthSensor = depths?.hasDelivered || known.health?.depth_guard?.startsWith("stale");
  link.show();
  status.show({
    ...known,
    link: link.state,
    robotIsSilent: states?.isSilent,
    depthIsSilent: hasDepthSensor && depths.isSilent,
    healthIsFresh: sinceHealth.ms < HEALTH_MS + SILENT_MS,
  });
  document.body.classList.toggle("drives", drives);
  document.body.classList.toggle("no-state", !states?.isLive);
  document.body.classList.toggle("no-depth", !depths?.isLive);
  $("actions").disabled = !drives;
  $("goals").disabled = !drives;
  $("behaviours").disabled = known.kind !== "drive" || link.state !== "up";
  // These two stay usable with no link, and are sent when it returns.
  const hasNoToken = known.kind === "anonymous" || link.state === "refused";
  $("stop").disabled = hasNoToken;
  $("halt").disabled = hasNoToken || known.kind === "view";
}
