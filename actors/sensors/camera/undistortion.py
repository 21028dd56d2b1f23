"""Finds the direction that each pixel looks in, through a lens with distortion."""

import numpy as np
from numpy.typing import NDArray

from protocols.boards import Lens

Array = NDArray[np.float64]

_MIN_SLOPE = 0.25
"""A fitted polynomial flattens and turns back beyond the part of the picture that was measured."""
_TANGENTIAL_STEPS = 3


class Undistortion:
    """Points are `(x, y)` in pixels of the unrotated picture, with `(0, 0)` at its corner."""

    def __init__(self, lens: Lens, rotate_deg: int = 0) -> None:
        self._lens = lens
        cos, sin = np.cos(np.radians(rotate_deg)), np.sin(np.radians(rotate_deg))
        self._to_upright = np.array(((cos, sin), (-sin, cos)))
        k1, k2, _, _, k3 = lens.distortion
        radii = np.linspace(0, 4, 2001)
        distorted = radii * np.polyval((k3, k2, k1, 1), radii**2)
        rising = np.logical_and.accumulate(np.gradient(distorted, radii) > _MIN_SLOPE)
        self._distorted_radii = distorted[rising]
        self._corrections = (radii - distorted)[rising]

    def is_modelled(self, points: Array) -> NDArray[np.bool_]:
        """False in the corners of a wide lens's picture, where `upright` only extrapolates."""
        return np.asarray(np.hypot(*self._normalised(points).T) <= self._distorted_radii[-1])

    def upright(self, points: Array) -> Array:
        """Each point's ray, as how far right and down it is at a distance of one ahead."""
        _, _, p1, p2, _ = self._lens.distortion
        seen = self._normalised(points)
        ideal = self._undo_radial(seen)
        for _ in range(_TANGENTIAL_STEPS):
            x, y = ideal.T
            squared = x * x + y * y
            shift_x = 2 * p1 * x * y + p2 * (squared + 2 * x * x)
            shift_y = 2 * p2 * x * y + p1 * (squared + 2 * y * y)
            ideal = self._undo_radial(seen - np.column_stack((shift_x, shift_y)))
        return np.asarray(ideal @ self._to_upright)

    def _normalised(self, points: Array) -> Array:
        lens = self._lens
        return np.asarray((points - (lens.cx, lens.cy)) / (lens.fx, lens.fy))

    def _undo_radial(self, points: Array) -> Array:
        radii = np.maximum(1e-9, np.hypot(*points.T))
        corrections = np.interp(radii, self._distorted_radii, self._corrections)
        return np.asarray(points * (1 + corrections / radii)[:, None])
