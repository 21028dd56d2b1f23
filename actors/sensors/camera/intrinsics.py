"""Chooses the model of the camera's lens, from the settings and the table of boards."""

import math

from protocols.boards import Lens
from protocols.media_settings import CameraSettings, HeadCameraSettings, MediaSettings


def lens_and_source(settings: MediaSettings) -> tuple[Lens, str]:
    """The lens at the size that is captured, and where its numbers come from."""
    camera = settings.camera
    if settings.intrinsics:
        return settings.intrinsics.lens.scaled_to(camera.width, camera.height), "robot"
    if isinstance(camera, HeadCameraSettings) and "fov_deg" not in camera.model_fields_set:
        return camera.module.lens.scaled_to(camera.width, camera.height), "family"
    return pinhole(camera), "fov_deg"


def pinhole(camera: CameraSettings) -> Lens:
    """Square pixels, no distortion, and the optical axis at the image's centre."""
    focal_px = camera.width / 2 / math.tan(math.radians(camera.fov_deg) / 2)
    return Lens(
        camera.width, camera.height, focal_px, focal_px, camera.width / 2, camera.height / 2
    )
