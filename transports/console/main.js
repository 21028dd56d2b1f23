// The console's entry point: on each new connection, connects every panel to its method or event.

import { watchCamera } from "./camera_view.js";
import { showDepth, showNoDepth } from "./depth_panel.js";
import { subscribe, poll } from "./subscriptions.js";
import { showHealth, showNoHealth } from "./health_panel.js";
import { stayConnected } from "./connection.js";
import { showMotion } from "./motion_status.js";
import { $, show } from "./dom.js";
import { DriveController } from "./drive_controller.js";
import { SkillButtons } from "./skill_buttons.js";
import { showTrail } from "./odometry_trail.js";

const STATE = { method: "robot.subscribe", params: { hz: 10 }, event: "robot.state" };
const DEPTH = { method: "tof.stream", event: "tof.frame" };

const controller = new DriveController();
const skills = new SkillButtons(controller);

stayConnected((connection) => {
  const { session, signal } = connection;
  const onState = (state) => {
    document.body.classList.remove("no-state");
    showMotion(state, session, controller.hasJustDriven);
    showTrail(state.odom);
  };
  const onNoState = () => document.body.classList.add("no-state");

  enableControls(session.kind);
  signal.addEventListener("abort", () => {
    enableControls(null);
    onNoState();
  });
  controller.attach(connection);
  watchCamera(connection);
  subscribe(connection, STATE, onState, onNoState);
  subscribe(connection, DEPTH, showDepth, showNoDepth);
  poll(connection, "robot.health", 1000, showHealth, showNoHealth);
  poll(connection, "robot.policies", 1000, (policies) => skills.show(policies));
  poll(connection, "system.info", 5000, showName);
});

function enableControls(kind) {
  document.body.classList.toggle("drives", kind === "drive");
  $("actions").disabled = kind !== "drive";
  $("stop").disabled = kind === "anonymous";
  show("access-level", kind && kind !== "drive" ? "View only" : "");
}

function showName({ name }) {
  show("name", name);
  document.title = `${name} · ducktroupe`;
}
