"""Draws the robot's path from above, as text. x points up the page, and y to the left."""

import math
from collections import deque

MAX_POINTS = 4000
STEP_M = 0.005
MIN_SPAN_M = 1.0

_ARROWS = "↑↖←↙↓↘→↗"
_BRAILLE = 0x2800
_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))


class OdometryMap:
    def __init__(self) -> None:
        self._points: deque[tuple[float, float]] = deque(maxlen=MAX_POINTS)
        self._position = (0.0, 0.0)
        self._yaw = 0.0

    def add(self, x: float, y: float, yaw: float) -> None:
        if not all(map(math.isfinite, (x, y, yaw))):
            return
        self._position = (x, y)
        self._yaw = yaw
        if not self._points or math.dist(self._points[-1], self._position) >= STEP_M:
            self._points.append(self._position)

    def draw(self, columns: int, rows: int) -> tuple[list[str], float]:
        """Returns the path as lines of Braille characters, and the picture's width in metres."""
        points = [*self._points, self._position]
        xs, ys = zip(*points, strict=True)
        # A character holds 2 by 4 dots and is twice as tall as it is wide, so dots are square.
        width_dots = 2 * columns
        height_dots = 4 * rows
        dot_m = max(
            max(max(xs) - min(xs), MIN_SPAN_M) / (height_dots - 1),
            max(max(ys) - min(ys), MIN_SPAN_M) / (width_dots - 1),
        )
        mid_x = (max(xs) + min(xs)) / 2
        mid_y = (max(ys) + min(ys)) / 2
        cells = [[0] * columns for _ in range(rows)]
        for x, y in points:
            row, down = divmod(round((height_dots - 1) / 2 - (x - mid_x) / dot_m), 4)
            column, across = divmod(round((width_dots - 1) / 2 - (y - mid_y) / dot_m), 2)
            cells[row][column] |= _DOTS[down][across]
        picture = [[chr(_BRAILLE + dots) if dots else " " for dots in line] for line in cells]
        # The last point is the robot's position, so `row` and `column` are its cell. Draw an arrow.
        picture[row][column] = _ARROWS[round(self._yaw / (math.pi / 4)) % 8]
        return ["".join(line) for line in picture], width_dots * dot_m
