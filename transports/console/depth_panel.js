// The 8 by 8 depth matrix: red is near, and blue is far.

import { $, make, show } from "./dom.js";

const VALID = [5, 9];
const EMPTY = 255;
const FAR_MM = 3000;

const zones = Array.from({ length: 64 }, () => make("span"));
$("depth").append(...zones);

export function showDepth({ distance_mm, status }) {
  $("depth").classList.remove("stale");
  show("no-depth", "");
  zones.forEach((zone, number) => {
    const [mm, ranged] = [distance_mm[number], VALID.includes(status[number])];
    const text = ranged ? (mm / 10).toFixed(0) : status[number] === EMPTY ? "" : "?";
    if (zone.textContent === text) return;
    zone.textContent = text;
    zone.classList.toggle("ranged", ranged);
    zone.style.setProperty("--far", Math.sqrt(Math.min(1, Math.max(0, mm) / FAR_MM)));
  });
}

export function showNoDepth(reason) {
  $("depth").classList.add("stale");
  show("no-depth", reason);
}
