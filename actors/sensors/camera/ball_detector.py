"""Finds a ball of a known colour and size in an image.

The rays from the lens that touch a sphere's outline form a circular cone. We fit a cone to all or
part of a blob's outline: its axis gives the direction, and its angle gives the distance.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from actors.sensors.camera.undistortion import Undistortion
from protocols.boards import Lens
from protocols.media import Ball
from protocols.media_settings import PerceptionSettings

MIN_PIXELS = 8
MAX_RUNS = 4000
"""An image with more horizontal runs of the ball's colour than this is too noisy to search."""
MAX_BLOBS = 4

_HUE_TOLERANCE = math.tan(math.radians(20))
_MIN_CHROMA = 10
_MIN_ARC = 0.3
_ARCS_TRIED = 8

Array = NDArray[np.float64]
Run = tuple[int, int, int]
"""Adjacent pixels in one row: the row, the first column, and the column after the last."""


@dataclass(frozen=True)
class _Cone:
    axis: Array
    half_angle: float

    @classmethod
    def fit_to(cls, rays: Array) -> "_Cone":
        scaled = np.linalg.lstsq(rays, np.ones(len(rays)), rcond=None)[0]
        length = float(np.linalg.norm(scaled))
        return cls(scaled / length, math.acos(min(1.0, 1 / length)))

    def angle_outside(self, rays: Array) -> Array:
        angles: Array = np.arccos(np.minimum(1.0, rays @ self.axis))
        return angles - self.half_angle


class BallDetector:
    def __init__(self, settings: PerceptionSettings, lens: Lens, rotate_deg: int = 0) -> None:
        """`lens` is at the size of the images that `find` is given."""
        self._radius_m = settings.ball_radius_mm / 1000
        self._focal_px = min(lens.fx, lens.fy)
        self._undistortion = Undistortion(lens, rotate_deg)
        red, green, blue = bytes.fromhex(settings.ball_rgb[1:])
        luma = 0.299 * red + 0.587 * green + 0.114 * blue
        u, v = 0.564 * (blue - luma), 0.713 * (red - luma)
        chroma = max(1.0, math.hypot(u, v))
        self._hue = u / chroma, v / chroma
        # The threshold is half the ball's saturation, so a pixel that the ball half covers passes.
        self._min_saturation = chroma / max(1.0, luma) / 2

    def find(self, yuv: NDArray[np.float32]) -> Ball | None:
        """The largest ball in an unrotated image, given as Y, U and V planes of equal size."""
        luma, u, v = yuv[0] - 16, yuv[1] - 128, yuv[2] - 128
        along = u * self._hue[0] + v * self._hue[1]
        across = np.abs(u * self._hue[1] - v * self._hue[0])
        vivid = along > np.maximum(_MIN_CHROMA, luma * self._min_saturation)
        mask = vivid & (across < along * _HUE_TOLERANCE)
        balls = (self._as_ball(blob, *mask.shape) for blob in _blobs(mask))
        return next(filter(None, balls), None)

    def _as_ball(self, blob: list[Run], height: int, width: int) -> Ball | None:
        points = _outline(blob)
        within = ((points > 0) & (points < (width, height))).all(axis=1)
        within &= self._undistortion.is_modelled(points)
        if within.sum() < MIN_PIXELS:
            return None
        offsets = self._undistortion.upright(points[within])
        rays = np.column_stack((offsets, np.ones(len(offsets))))
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        fit = self._fit(rays)
        if fit is None:
            return None
        cone, whole = fit
        right, down, ahead = map(float, cone.axis)
        return Ball(
            bearing=math.atan2(-right, ahead),
            elevation=math.atan2(-down, math.hypot(right, ahead)),
            distance=self._radius_m / math.sin(cone.half_angle),
            clipped=not (whole and within.all()),
        )

    def _fit(self, rays: Array) -> tuple[_Cone, bool] | None:
        """The best cone, and whether the whole outline fits it. None if the blob is not a ball."""
        cone = _Cone.fit_to(rays)
        tolerance = max(0.9 / self._focal_px, min(0.03 * cone.half_angle, 2 / self._focal_px))

        def fits(cone: _Cone) -> NDArray[np.bool_]:
            return np.abs(cone.angle_outside(rays)) < tolerance

        whole = bool(fits(cone).mean() > 0.97)
        if not whole:
            cone = max(map(_Cone.fit_to, _arcs(rays)), key=lambda cone: int(fits(cone).sum()))
            if fits(cone).mean() < 0.55:
                return None
            cone = _Cone.fit_to(rays[fits(cone)])
        # Occlusion can move a ball's outline inside the cone, but never outside it.
        bulges = (cone.angle_outside(rays) > tolerance).mean() > 0.03
        points_in_full_circle = 8 * cone.half_angle * self._focal_px
        arc_too_short = fits(cone).sum() < _MIN_ARC * points_in_full_circle
        return None if bulges or arc_too_short or not cone.half_angle else (cone, whole)


def _arcs(rays: Array) -> Iterator[Array]:
    """Halves of an outline, each starting at a different point along it."""
    x, y, _ = (rays - rays.mean(axis=0)).T
    ordered = rays[np.argsort(np.arctan2(y, x))]
    for index in range(_ARCS_TRIED):
        yield np.roll(ordered, index * len(rays) // _ARCS_TRIED, axis=0)[: len(rays) // 2]


def _blobs(mask: NDArray[np.bool_]) -> list[list[Run]]:
    """The largest connected components of the mask, largest first, by union-find over runs."""
    height, width = mask.shape
    padded = np.zeros((height, width + 2), np.bool_)
    padded[:, 1:-1] = mask
    edges = np.flatnonzero(padded[:, 1:] != padded[:, :-1])
    if len(edges) > 2 * MAX_RUNS:
        return []
    rows, columns = np.divmod(edges, width + 1)
    runs = list(zip(rows[::2].tolist(), columns[::2].tolist(), columns[1::2].tolist(), strict=True))
    parents = list(range(len(runs)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    # For each run, the range of runs in the row above that touch it.
    firsts = np.searchsorted(edges[1::2], edges[::2] - (width + 1), "right").tolist()
    stops = np.searchsorted(edges[::2], edges[1::2] - (width + 1), "left").tolist()
    for index, (first, stop) in enumerate(zip(firsts, stops, strict=True)):
        for above in range(first, stop):
            parents[root(index)] = root(above)
    blobs = defaultdict[int, list[Run]](list)
    for index, run in enumerate(runs):
        blobs[root(index)].append(run)
    largest = sorted(blobs.values(), key=_area, reverse=True)[:MAX_BLOBS]
    return [blob for blob in largest if _area(blob) >= MIN_PIXELS]


def _area(blob: list[Run]) -> int:
    return sum(stop - start for _, start, stop in blob)


def _outline(blob: list[Run]) -> Array:
    """The `(x, y)` of both ends of each of the blob's rows and columns.

    Taking only the ends ignores the holes that bright reflections leave inside the blob.
    """
    top, left = blob[0][0], min(start for _, start, _ in blob)
    patch = np.zeros((blob[-1][0] + 1 - top, max(stop for *_, stop in blob) - left), np.bool_)
    for row, start, stop in blob:
        patch[row - top, start - left : stop - left] = True

    def ends(lines: NDArray[np.bool_]) -> Array:
        both = np.concatenate((lines.argmax(1), lines.shape[1] - lines[:, ::-1].argmax(1)))
        return np.column_stack((both, np.tile(np.arange(len(lines)) + 0.5, 2)))

    points: Array = np.concatenate((ends(patch), ends(patch.T)[:, ::-1])) + np.array((left, top))
    return points
