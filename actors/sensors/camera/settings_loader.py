"""Loads mediad's settings, which are the `[media]` tables of robotd.toml."""

from ducklib.robotd_toml import read_robotd_toml
from protocols import media_defaults
from protocols.media_settings import MediaFile, MediaSettings
from protocols.services import Layout


def load(layout: Layout) -> MediaSettings:
    file = read_robotd_toml(MediaFile, layout)
    media = file.media
    if "device" not in media.camera.model_fields_set and _first_camera_is_usb(layout):
        camera = media.camera.model_copy(update={"device": "/dev/video0"})
        media = media.model_copy(update={"camera": camera})
    return media_defaults.complete(media, file.board.row, file.audio.device)


def _first_camera_is_usb(layout: Layout) -> bool:
    """Earlier releases used such a camera with no setting. With a head camera, the ISP is first."""
    driver = layout.resolve("/sys/class/video4linux/video0/device/driver")
    return driver.resolve().name == "uvcvideo"
