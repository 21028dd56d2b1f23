"""Draws a top-down map of a flock's run, from the paths that its members reported."""

import itertools
import math
import textwrap

from PIL import Image, ImageDraw, ImageFont

from actors.body.planar_geometry import Point
from ducklib.safe_text import safe
from protocols.flock import Run

SIDE_PX = 800
CAPTION_PX = 70
MARGIN_M = 0.4
GRID_M = 0.5
BALL_COLOUR = "#ff6a00"
ROBOT_COLOURS = ("#1f6fb5", "#2c9150", "#8a4fb8", "#0f8f99", "#b8356e", "#6b6b1f")
ARROWHEAD_PX = (Point(16, 0), Point(-10, 10), Point(-10, -10))


def draw(run: Run) -> Image.Image:
    points = [*run.ball, *(point for trail in run.trails for point in trail.path)]
    xs, ys = zip(*(points or [(0.0, 0.0)]), strict=True)
    span_m = max(max(xs) - min(xs), max(ys) - min(ys)) + 2 * MARGIN_M
    left_m = (min(xs) + max(xs) - span_m) / 2
    top_m = (min(ys) + max(ys) + span_m) / 2

    def to_pixel(x_m: float, y_m: float) -> tuple[float, float]:
        scale = SIDE_PX / span_m
        return (x_m - left_m) * scale, (top_m - y_m) * scale

    image = Image.new("RGB", (SIDE_PX, SIDE_PX + CAPTION_PX), "white")
    pen = ImageDraw.Draw(image)
    font = ImageFont.load_default(16)
    grid_m = GRID_M * math.ceil(span_m / 10)
    for n in range(math.ceil(span_m / grid_m) + 1):
        x, y = to_pixel((left_m // grid_m + n) * grid_m, (top_m // grid_m - n) * grid_m)
        pen.line((x, 0, x, SIDE_PX), "#e3e3e3")
        pen.line((0, y, SIDE_PX, y), "#e3e3e3")
    if ball_path := [to_pixel(*point) for point in run.ball]:
        pen.line(ball_path, BALL_COLOUR, 3, joint="curve")
        pen.circle(ball_path[0], 9, "white", BALL_COLOUR, 3)
        pen.circle(ball_path[-1], 9, BALL_COLOUR, BALL_COLOUR, 3)
    for trail, colour in zip(run.trails, itertools.cycle(ROBOT_COLOURS)):
        path = [to_pixel(*point) for point in trail.path]
        pen.line(path, colour, 3, joint="curve")
        x, y = path[-1]
        corners = [corner.rotated(-trail.yaw) for corner in ARROWHEAD_PX]
        pen.polygon([(x + corner.x, y + corner.y) for corner in corners], colour)
        name = safe(trail.name)
        pen.text((x, y + 20), name, colour, font, "mt", stroke_width=2, stroke_fill="white")
    ending = textwrap.shorten(safe(f"{run.outcome}: {run.reason}"), 90)
    caption = f"{ending}\nBy odometry and camera. A square is {grid_m:g} m."
    pen.rectangle((0, SIDE_PX, SIDE_PX, SIDE_PX + CAPTION_PX), "#f3f3f3")
    pen.text((14, SIDE_PX + 14), caption, "black", font)
    return image
