"""A camera whose `device` is the world's socket."""

import time

import av

from actors.sensors.camera import intrinsics
from ducksim.camera.link import WorldLink
from ducksim.camera.rate import Pace
from ducksim.camera.render import render
from protocols import world
from protocols.media_settings import CameraSettings
from protocols.models import NoParams
from protocols.services import Layout


class Camera:
    """It asks the world, and draws, only for a frame that is used, and only as large as needed."""

    def __init__(self, layout: Layout, settings: CameraSettings) -> None:
        self._duck, self._settings = layout.root.name, settings
        self._world, self._pace = WorldLink(settings.device), Pace(1 / settings.fps)

    def expose(self) -> "Camera":
        self._pace.wait()
        return self

    def develop(self, width: int, height: int) -> tuple[av.VideoFrame, float]:
        scene, at = self._world.call(world.SCENE, NoParams()), time.monotonic()
        turn = self._settings.rotate
        upright = (height, width) if turn % 180 else (width, height)
        image = render(scene, self._duck, upright, intrinsics.focal_px(self._settings, width))
        pixels = image.rotate(turn, expand=True).tobytes("raw", "RGBX")
        return av.VideoFrame.from_bytes(pixels, width, height, "rgba"), at

    def close(self) -> None:
        self._world.close()
