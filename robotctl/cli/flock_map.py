"""A run from above, as its members reported it."""

import cmath
import itertools
import math
import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from protocols.flock import Run
from robotctl.cli.output import safe

SIDE, CAPTION, MARGIN_M, GRID_M = 800, 70, 0.4, 0.5
BALL = "#ff6a00"
DUCKS = ("#1f6fb5", "#2c9150", "#8a4fb8", "#0f8f99", "#b8356e", "#6b6b1f")

Point = tuple[float, float]


def draw(run: Run) -> Image.Image:
    image = Image.new("RGB", (SIDE, SIDE + CAPTION), "white")
    plan = _Plan(image, [*run.ball, *(point for trail in run.trails for point in trail.path)])
    plan.grid()
    if run.ball:
        plan.line(run.ball, BALL)
        plan.ball(run.ball[0], "white")
        plan.ball(run.ball[-1], BALL)
    for trail, colour in zip(run.trails, itertools.cycle(DUCKS)):
        plan.line(trail.path, colour)
        plan.duck(trail.path[-1], trail.yaw, colour, safe(trail.name))
    ending = textwrap.shorten(safe(f"{run.outcome}: {run.reason}"), 90)
    plan.caption(f"{ending}\nBy odometry and camera. A square is {plan.grid_m:g} m.")
    return image


class _Plan:
    def __init__(self, image: Image.Image, points: Sequence[Point]) -> None:
        self._pen, self._font = ImageDraw.Draw(image), ImageFont.load_default(16)
        xs, ys = zip(*(points or [(0.0, 0.0)]), strict=True)
        self._span = max(max(xs) - min(xs), max(ys) - min(ys)) + 2 * MARGIN_M
        self._left, self._top = (
            (min(xs) + max(xs) - self._span) / 2,
            (min(ys) + max(ys) + self._span) / 2,
        )
        self.grid_m = GRID_M * math.ceil(self._span / 10)

    def grid(self) -> None:
        left, top = (math.floor(edge / self.grid_m) for edge in (self._left, self._top))
        for n in range(math.ceil(self._span / self.grid_m) + 1):
            x, y = self._pixel(((left + n) * self.grid_m, (top - n) * self.grid_m))
            self._pen.line((x, 0, x, SIDE), "#e3e3e3")
            self._pen.line((0, y, SIDE, y), "#e3e3e3")

    def line(self, path: Sequence[Point], colour: str) -> None:
        self._pen.line([self._pixel(point) for point in path], colour, 3, joint="curve")

    def duck(self, at: Point, yaw: float, colour: str, name: str) -> None:
        centre = complex(*self._pixel(at))
        corners = [centre + corner * cmath.rect(1, -yaw) for corner in (16, -10 + 10j, -10 - 10j)]
        self._pen.polygon([(corner.real, corner.imag) for corner in corners], colour)
        below = (centre.real, centre.imag + 20)
        self._pen.text(below, name, colour, self._font, "mt", stroke_width=2, stroke_fill="white")

    def ball(self, at: Point, fill: str) -> None:
        self._pen.circle(self._pixel(at), 9, fill, BALL, 3)

    def caption(self, text: str) -> None:
        self._pen.rectangle((0, SIDE, SIDE, SIDE + CAPTION), "#f3f3f3")
        self._pen.text((14, SIDE + 14), text, "black", self._font)

    def _pixel(self, point: Point) -> Point:
        scale = SIDE / self._span
        return (point[0] - self._left) * scale, (self._top - point[1]) * scale
