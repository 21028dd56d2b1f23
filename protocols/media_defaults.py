"""Fills in those of mediad's settings whose default depends on the board, or on another key."""

from math import atan, degrees
from typing import NamedTuple, TypeVar

from protocols.base_models import Section
from protocols.boards import BOARDS, Board
from protocols.media_settings import (
    HEAD,
    CameraSettings,
    HeadCameraSettings,
    MediaSettings,
    Quality,
)

S = TypeVar("S", bound=Section)


class VideoFormat(NamedTuple):
    width: int
    height: int
    fps: int
    bitrate_kbps: int


QUALITIES: dict[Quality, VideoFormat] = {
    "1080p30": VideoFormat(1920, 1080, 30, 4000),
    "720p30": VideoFormat(1280, 720, 30, 2000),
    "720p15": VideoFormat(1280, 720, 15, 1000),
    "360p30": VideoFormat(640, 360, 30, 800),
}
HEAD_QUALITY: Quality = "360p30"
"""The smallest, because the CPU encodes the video."""
HEAD_BACKEND = "actors.sensors.camera.head_camera.Camera"


def complete(media: MediaSettings, board: Board, sound_device: str) -> MediaSettings:
    parts = {
        "camera": _camera(media, board),
        "audio": _with_defaults(media.audio, microphone=sound_device, speaker=sound_device),
        "web": _with_defaults(media.web, indicator_led=board.camera_led),
    }
    return media.model_construct(media.model_fields_set, **dict(media) | parts)


def _camera(media: MediaSettings, board: Board) -> CameraSettings:
    camera = media.camera
    if camera.device == HEAD:
        modules = {each.camera.sensor: each.camera for each in BOARDS.values()}
        module = modules.get(media.sensor, board.camera)
        camera = _with_defaults(
            HeadCameraSettings.model_construct(
                camera.model_fields_set, **dict(camera), module=module
            ),
            backend=HEAD_BACKEND,
            rotate=board.camera.rotate,
            fov_deg=round(degrees(2 * atan(module.lens.width / 2 / module.lens.fx)), 1),
            **QUALITIES[HEAD_QUALITY]._asdict(),
        )
    if media.quality:
        camera = _with_defaults(camera, **QUALITIES[media.quality]._asdict())
    if media.bitrate:
        camera = _with_defaults(camera, bitrate_kbps=media.bitrate // 1000)
    return camera


def _with_defaults(section: S, **defaults: object) -> S:
    """Keys that the file sets are kept, and the others still count as not set."""
    written = {key: getattr(section, key) for key in section.model_fields_set}
    return section.model_construct(section.model_fields_set, **dict(section) | defaults | written)
