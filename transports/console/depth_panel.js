// Draws the depth sensor's 8 by 8 distances: red is near, and blue is far.

import { $, make } from "./dom.js";

const VALID_STATUSES = [4, 5, 6, 9, 10, 12, 13];
const NO_TARGET_STATUS = 255;
const FAR_MM = 3000;

const zones = Array.from({ length: 64 }, () => make("span"));
$("depth").append(...zones);

export function showDepth({ distance_mm, status }) {
  zones.forEach((zone, number) => {
    const mm = distance_mm[number];
    const ranged = VALID_STATUSES.includes(status[number]);
    const text = ranged ? (mm / 10).toFixed(0) : status[number] === NO_TARGET_STATUS ? "" : "?";
    if (zone.textContent === text) return;
    zone.textContent = text;
    zone.classList.toggle("ranged", ranged);
    zone.style.setProperty("--far", Math.sqrt(Math.min(1, Math.max(0, mm) / FAR_MM)));
  });
}
