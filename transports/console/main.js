// Ties each panel to the robot, afresh for every connection.

import { watchCamera } from "./camera_view.js";
import { showDepth, showNoDepth } from "./depth_panel.js";
import { follow, poll } from "./subscriptions.js";
import { showHealth, showNoHealth } from "./health_panel.js";
import { stayConnected } from "./connection.js";
import { showMotion } from "./motion_status.js";
import { $, show } from "./dom.js";
import { Pilot } from "./drive_controller.js";
import { Skills } from "./skill_buttons.js";
import { showTrail } from "./odometry_trail.js";

const STATE = { method: "robot.subscribe", params: { hz: 10 }, event: "robot.state" };
const DEPTH = { method: "tof.stream", event: "tof.frame" };

const pilot = new Pilot();
const skills = new Skills(pilot);

stayConnected((visit) => {
  const { session, signal } = visit;
  const onState = (state) => {
    document.body.classList.remove("no-state");
    showMotion(state, session, pilot.hasJustDriven);
    showTrail(state.odom);
  };
  const onNoState = () => document.body.classList.add("no-state");

  allow(session.kind);
  signal.addEventListener("abort", () => {
    allow(null);
    onNoState();
  });
  pilot.board(visit);
  watchCamera(visit);
  follow(visit, STATE, onState, onNoState);
  follow(visit, DEPTH, showDepth, showNoDepth);
  poll(visit, "robot.health", 1000, showHealth, showNoHealth);
  poll(visit, "robot.policies", 1000, (policies) => skills.show(policies));
  poll(visit, "system.info", 5000, showName);
});

function allow(kind) {
  document.body.classList.toggle("drives", kind === "drive");
  $("actions").disabled = kind !== "drive";
  $("stop").disabled = kind === "anonymous";
  show("standing", kind && kind !== "drive" ? "View only" : "");
}

function showName({ name }) {
  show("name", name);
  document.title = `${name} · ducktroupe`;
}
