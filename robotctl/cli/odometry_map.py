"""Where the robot has been, drawn from above: x up the page, and y to the left."""

import math
from collections import deque

MAX_POINTS = 4000
STEP_M = 0.005
MIN_SPAN_M = 1.0

_ARROWS = "↑↖←↙↓↘→↗"
_BRAILLE = 0x2800
_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))


class PathMap:
    def __init__(self) -> None:
        self._points: deque[tuple[float, float]] = deque(maxlen=MAX_POINTS)
        self._here, self._yaw = (0.0, 0.0), 0.0

    def add(self, x: float, y: float, yaw: float) -> None:
        if not all(map(math.isfinite, (x, y, yaw))):
            return
        self._here, self._yaw = (x, y), yaw
        if not self._points or math.dist(self._points[-1], self._here) >= STEP_M:
            self._points.append(self._here)

    def draw(self, columns: int, rows: int) -> tuple[list[str], float]:
        """The whole trail, in Braille dots, and the width of the picture in metres."""
        points = [*self._points, self._here]
        xs, ys = zip(*points, strict=True)
        # A character holds 2 by 4 dots and is twice as tall as wide, so dots are square.
        wide, tall = 2 * columns, 4 * rows
        dot_m = max(
            max(max(xs) - min(xs), MIN_SPAN_M) / (tall - 1),
            max(max(ys) - min(ys), MIN_SPAN_M) / (wide - 1),
        )
        mid_x, mid_y = (max(xs) + min(xs)) / 2, (max(ys) + min(ys)) / 2
        cells = [[0] * columns for _ in range(rows)]
        for x, y in points:
            row, down = divmod(round((tall - 1) / 2 - (x - mid_x) / dot_m), 4)
            column, across = divmod(round((wide - 1) / 2 - (y - mid_y) / dot_m), 2)
            cells[row][column] |= _DOTS[down][across]
        picture = [[chr(_BRAILLE + dots) if dots else " " for dots in line] for line in cells]
        picture[row][column] = _ARROWS[round(self._yaw / (math.pi / 4)) % 8]
        return ["".join(line) for line in picture], wide * dot_m
