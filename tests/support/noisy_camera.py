"""A camera backend that sees only noise, so that its JPEGs are large."""

import av
import numpy as np

from ducksim.camera import sensor


class Camera(sensor.Camera):
    def develop(self, width, height):
        _, at = super().develop(width, height)
        pixels = np.random.default_rng(0).integers(256, size=(height, width, 4), dtype=np.uint8)
        return av.VideoFrame.from_numpy_buffer(pixels, "rgba"), at
