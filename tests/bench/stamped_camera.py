"""The simulator's camera, with the time of each frame painted along its top edge."""

import time

import av

from ducksim.camera import sensor

BITS = 16
CELL_PX = 16


class Camera(sensor.Camera):
    """Paints the low bits of the Unix time in ms, lowest first, as it was before rendering."""

    def develop(self, width, height):
        made_ms = round(1000 * time.time())
        frame, at = super().develop(width, height)
        pixels = frame.to_ndarray()
        for bit in range(BITS):
            pixels[:CELL_PX, bit * CELL_PX : (bit + 1) * CELL_PX, :3] = 255 * (made_ms >> bit & 1)
        return av.VideoFrame.from_numpy_buffer(pixels, "rgba"), at
