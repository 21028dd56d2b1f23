"""Finds room to stand a duck up when it has fallen against a wall or a box."""

import math

from protocols.scene_file import DUCK_RADIUS_M, obstruction
from protocols.world import Geometry

_DIRECTIONS = [(math.cos(n * math.tau / 16), math.sin(n * math.tau / 16)) for n in range(16)]
_DISTANCES_M = [0.0, *(0.01 * 1.3**step for step in range(24))]


def nearest_free_spot(geometry: Geometry, x: float, y: float) -> tuple[float, float]:
    """About the nearest point where a duck fits, or the point itself if none is within 4 m."""
    max_x, max_y = (length / 2 - DUCK_RADIUS_M for length in geometry.floor_size)
    x = min(max_x, max(-max_x, x))
    y = min(max_y, max(-max_y, y))
    spots = ((x + far * dx, y + far * dy) for far in _DISTANCES_M for dx, dy in _DIRECTIONS)
    return next((spot for spot in spots if not obstruction(geometry, *spot)), (x, y))
