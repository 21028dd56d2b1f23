"""Models the camera as a pinhole, with square pixels and the optical axis at the image's centre."""

import math

from protocols.media_settings import CameraSettings


def focal_px(camera: CameraSettings, width: int) -> float:
    """The focal length of the unrotated image, when that is scaled to `width` pixels."""
    return width / 2 / math.tan(math.radians(camera.fov_deg) / 2)
