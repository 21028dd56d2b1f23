// Health, the battery and the joints' temperatures.

import { $, make, show, spaced } from "./dom.js";

// Where robotd, as shipped, halves its speed and sits down.
const WARM_C = 60;
const HOT_C = 67;
const COLD_C = 20;
const LOW_PERCENT = 20;

export function showHealth(health) {
  const { healthy, degraded, reason, battery, motors, control_loop, faults = [] } = health;
  if (healthy) show("verdict", "Healthy", "good");
  else if (degraded) show("verdict", "Degraded", "warn");
  else show("verdict", "Unhealthy", "bad");
  show("battery", figure(battery?.percent, 0, "%"), battery?.percent < LOW_PERCENT ? "bad" : "");
  show("volts", figure(battery?.volts, 1, " V"));
  show("loop", figure(control_loop?.achieved_hz, 0, " Hz"));
  show("cpu", figure(health.cpu_temp_c, 0, " °C"));

  const troubles = faults.map(({ part, cause, next_step }) => `${part} ${cause}: ${next_step}`);
  if (reason && !troubles.includes(reason)) troubles.unshift(reason);
  $("faults").replaceChildren(...troubles.map((text) => make("li", text)));
  $("joints").replaceChildren(...Object.entries(motors?.temps_c ?? {}).map(jointRow));
}

export function showNoHealth(error) {
  showHealth({ reason: error.message });
  show("verdict", "No answer", "bad");
}

function jointRow([joint, celsius]) {
  const name = spaced(joint).replace(/^left/, "L").replace(/^right/, "R");
  const row = make("li", make("span", name), make("b", celsius.toFixed(0)));
  row.dataset.tone = celsius >= HOT_C ? "bad" : celsius >= WARM_C ? "warn" : "good";
  row.style.setProperty("--heat", `${(100 * (celsius - COLD_C)) / (HOT_C - COLD_C)}%`);
  return row;
}

function figure(value, decimals, unit) {
  return typeof value === "number" ? value.toFixed(decimals) + unit : "–";
}
