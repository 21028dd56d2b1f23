"""The simulated camera. Its `device` setting is the path of the physics service's socket."""

import time

import av

from actors.sensors.camera import intrinsics
from ducklib.blocking_client import connect_unix
from ducksim.camera.frame_pacer import FramePacer
from ducksim.camera.render import Renderer
from protocols import world
from protocols.media_settings import CameraSettings
from protocols.services import Layout

_TIMEOUT_S = 4.0


class Camera:
    """`expose` only waits until a frame is due, and `develop` renders that frame.

    A frame that nobody uses is therefore never rendered.
    """

    def __init__(self, layout: Layout, settings: CameraSettings) -> None:
        self._duck = layout.root.name
        self._settings = settings
        self._world = connect_unix(settings.device, _TIMEOUT_S)
        self._renderer = Renderer(self._world.call(world.GEOMETRY, timeout_s=_TIMEOUT_S))
        self._pacer = FramePacer(1 / settings.fps)

    def expose(self) -> "Camera":
        self._pacer.wait()
        return self

    def develop(self, width: int, height: int) -> tuple[av.VideoFrame, float]:
        scene = self._world.call(world.SCENE, timeout_s=_TIMEOUT_S)
        captured_at = time.monotonic()
        rotation_deg = self._settings.rotate
        upright_size = (height, width) if rotation_deg % 180 else (width, height)
        focal_px = intrinsics.focal_px(self._settings, width)
        image = self._renderer.render(scene, self._duck, upright_size, focal_px)
        pixels = image.rotate(rotation_deg, expand=True).tobytes("raw", "RGBX")
        return av.VideoFrame.from_bytes(pixels, width, height, "rgba"), captured_at

    def close(self) -> None:
        self._world.close()
