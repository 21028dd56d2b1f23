"""The simulated camera.

As the head's camera, it has the sensor and lens of the emulated board, whatever board the settings
declare. With another `device`, which is then the physics service's socket, it is an ideal camera
of the size, rotation and field of view in the settings.
"""

import time
from functools import lru_cache

import av

from actors.sensors.camera import intrinsics
from actors.sensors.camera.media_graph import check_sensor
from ducklib.blocking_client import connect_unix
from ducksim.board.kernel_files import emulated
from ducksim.camera.frame_pacer import FramePacer
from ducksim.camera.optics import Optics
from ducksim.camera.render import Renderer
from protocols import world
from protocols.media_settings import CameraSettings, HeadCameraSettings
from protocols.services import WORLD, Layout

_TIMEOUT_S = 4.0

_optics = lru_cache(maxsize=3)(Optics)
"""One for each size in use: the video's, the stills' and the ball detector's."""


class Camera:
    """`expose` only waits until a frame is due, and `develop` renders that frame.

    A frame that nobody uses is therefore never rendered.
    """

    def __init__(self, layout: Layout, settings: CameraSettings) -> None:
        self._duck = layout.root.name
        if isinstance(settings, HeadCameraSettings):
            fitted = emulated(layout).camera
            check_sensor([fitted.sensor], settings.module)
            self._lens = fitted.lens
            self._rotate_deg = fitted.rotate
            socket = str(Layout(layout.root.parent).socket(WORLD))
        else:
            self._lens = intrinsics.pinhole(settings)
            self._rotate_deg = settings.rotate
            socket = settings.device
        self._world = connect_unix(socket, _TIMEOUT_S)
        self._renderer = Renderer(self._world.call(world.GEOMETRY, timeout_s=_TIMEOUT_S))
        self._pacer = FramePacer(1 / settings.fps)

    def expose(self) -> "Camera":
        self._pacer.wait()
        return self

    def develop(self, width: int, height: int) -> tuple[av.VideoFrame, float]:
        optics = _optics(self._lens.scaled_to(width, height), self._rotate_deg)
        scene = self._world.call(world.SCENE, timeout_s=_TIMEOUT_S)
        captured_at = time.monotonic()
        image = optics.capture(
            self._renderer.render(scene, self._duck, optics.size, optics.focal_px)
        )
        return av.VideoFrame.from_bytes(image.tobytes(), width, height, "rgba"), captured_at

    def close(self) -> None:
        self._world.close()
