// Draws the robot's path from above, by odometry. Its starting heading is up the page.

import { $, show } from "./dom.js";

const STEP_M = 0.02;
const JUMP_M = 0.5; // A jump this long means that odometry was reset.
const MAX_POINTS = 2000;
const SQUARES = 4;

let points = [];

export function showTrail({ position: [ahead, left], yaw }) {
  const here = [-left, -ahead];
  const [x, y] = points.at(-1) ?? [Infinity, Infinity];
  const moved = Math.hypot(here[0] - x, here[1] - y);
  if (moved > JUMP_M) points = [];
  if (moved > STEP_M) {
    points = [...points.slice(1 - MAX_POINTS), here];
    drawMap();
  }
  const size = $("trail").viewBox.baseVal.width / 22;
  const degrees = (-yaw * 180) / Math.PI;
  $("trail-duck").setAttribute("transform", `translate(${here}) rotate(${degrees}) scale(${size})`);
}

function drawMap() {
  const [across, down] = [0, 1].map((axis) => extent(points.map((point) => point[axis])));
  const needed = Math.max(1, 1.25 * across.length, 1.25 * down.length);
  const span = 2 ** Math.ceil(Math.log2(needed));
  const [left, top, square] = [across.middle - span / 2, down.middle - span / 2, span / SQUARES];
  const lines = Array.from({ length: SQUARES }, (_, number) => {
    const after = (edge) => (Math.ceil(edge / square) + number) * square;
    return `M${after(left)} ${top}v${span}M${left} ${after(top)}h${span}`;
  });
  $("trail").setAttribute("viewBox", `${left} ${top} ${span} ${span}`);
  $("trail-grid").setAttribute("d", lines.join(""));
  $("trail-line").setAttribute("points", points.join(" "));
  show("trail-scale", `${square} m grid`);
}

function extent(values) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  return { middle: (least + most) / 2, length: most - least };
}
