"""Turns the renderer's ideal picture into what a sensor sees: distorted, off-centre and rotated."""

import numpy as np
from PIL import Image

from actors.sensors.camera.undistortion import Undistortion
from protocols.boards import Lens


class Optics:
    """Render an upright pinhole picture of `size`, with `focal_px`, and pass it to `capture`."""

    def __init__(self, lens: Lens, rotate_deg: int) -> None:
        self.focal_px = max(lens.fx, lens.fy)
        self._sensor_size = lens.width, lens.height
        centres = np.indices((lens.height, lens.width), np.float64)[::-1].reshape(2, -1).T + 0.5
        offsets = Undistortion(lens, rotate_deg).upright(centres) * self.focal_px
        half_size = np.ceil(np.abs(offsets).max(axis=0)) + 1
        width, height = (2 * half_size).astype(int).tolist()
        self.size = width, height
        fractions, corners = np.modf(offsets + half_size - 0.5)
        self._top_left = (corners[:, 1] * width + corners[:, 0]).astype(np.intp)
        weights = (fractions * 255).round().astype(np.uint8)
        self._right_weight, self._lower_weight = (
            Image.frombytes("L", self._sensor_size, each.tobytes()) for each in weights.T
        )

    def capture(self, ideal: Image.Image) -> Image.Image:
        """Each sensor pixel is a bilinear blend of four. The result's mode is RGBX."""
        pixels = np.frombuffer(ideal.tobytes("raw", "RGBX"), np.uint32)

        def sample(shift: int) -> Image.Image:
            taken = pixels[shift:].take(self._top_left, mode="clip")
            return Image.frombuffer("RGBX", self._sensor_size, taken, "raw", "RGBX", 0, 1)

        upper, lower = (
            Image.composite(sample(row + 1), sample(row), self._right_weight)
            for row in (0, ideal.width)
        )
        return Image.composite(lower, upper, self._lower_weight)
