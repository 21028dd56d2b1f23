"""The camera as a pinhole, with square pixels and its axis through the middle of the picture."""

import math
import time

from protocols.media import Intrinsics
from protocols.media_settings import CameraSettings


def focal_px(camera: CameraSettings, width: int) -> float:
    """For the sensor's picture, scaled to this width."""
    return width / 2 / math.tan(math.radians(camera.fov_deg) / 2)


def intrinsics(camera: CameraSettings) -> Intrinsics:
    focal, cx, cy = focal_px(camera, camera.width), camera.width / 2, camera.height / 2
    return Intrinsics(fx=focal, fy=focal, cx=cx, cy=cy, calibrated=False, source="fov_deg")


def unix_us(captured_at: float) -> int:
    return round((time.time() - time.monotonic() + captured_at) * 1e6)
