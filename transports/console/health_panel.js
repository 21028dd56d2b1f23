// Shows the readings of `robot.health`: the battery, the loop and the temperatures.

import { LOW_PERCENT } from "./conditions.js";
import { $, make, show, humanize } from "./dom.js";

// By default the robot halves its speed when a servo reaches WARM_C, and sits down at HOT_C.
const WARM_C = 60;
const HOT_C = 67;
const COLD_C = 20;

export function showHealth({ battery, motors, control_loop, cpu_temp_c }) {
  show("battery", formatNumber(battery?.percent, 0, "%"), battery?.percent < LOW_PERCENT ? "bad" : "");
  show("volts", formatNumber(battery?.volts, 1, " V"));
  show("loop", formatNumber(control_loop?.achieved_hz, 0, " Hz"));
  show("cpu", formatNumber(cpu_temp_c, 0, " °C"));
  $("joints").replaceChildren(...Object.entries(motors?.temps_c ?? {}).map(jointRow));
}

function jointRow([joint, celsius]) {
  const name = humanize(joint).replace(/^left/, "L").replace(/^right/, "R");
  const row = make("li", make("span", name), make("b", celsius.toFixed(0)));
  row.dataset.tone = celsius >= HOT_C ? "bad" : celsius >= WARM_C ? "warn" : "good";
  row.style.setProperty("--heat", `${(100 * (celsius - COLD_C)) / (HOT_C - COLD_C)}%`);
  return row;
}

function formatNumber(value, decimals, unit) {
  return typeof value === "number" ? value.toFixed(decimals) + unit : "–";
}
