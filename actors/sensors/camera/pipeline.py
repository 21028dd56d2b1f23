"""Turns the newest frame into whatever has been ordered: video, stills and sightings."""

import contextlib
import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Callable

import av
import numpy as np

from actors.runtime.backends import resolve
from actors.runtime.frame_ring import FrameRing, ring_path
from actors.runtime.launch import Launch
from actors.sensors.camera import intrinsics
from actors.sensors.camera.backends import Camera, Exposure
from actors.sensors.camera.ball_detector import BallDetector
from actors.sensors.camera.demand import PipelineDemand
from actors.sensors.camera.encoders import Converter, StillEncoder, VideoEncoder
from actors.sensors.camera.messages import BallDetection
from protocols.media_messages import STALE_S, Still, StillFormat, VideoPacket
from protocols.media_settings import MediaSettings
from protocols.messages import Message

EXAMINED_WIDTH = 320

_numbers = itertools.count()


class FramePipeline:
    """An open camera. `step` only captures, and a second thread takes the newest frame from it.

    So a slow encoder skips frames, where on one thread they would queue in the driver.
    """

    def __init__(
        self,
        launch: Launch,
        settings: MediaSettings,
        orders: PipelineDemand,
        deliver: Callable[[Message], None],
    ) -> None:
        self._orders, self._deliver = orders, deliver
        self._settings = camera = settings.camera
        width = min(EXAMINED_WIDTH, camera.width)
        self._small = width, round(camera.height * width / camera.width)
        self._shrink = Converter("yuv444p", *self._small)
        self._finder = BallDetector(settings.perception, intrinsics.focal_px(camera, width))
        self._examine_every_s, self._examine_at = 1 / settings.perception.features_hz, 0.0
        self._still_encoder = StillEncoder(camera)
        self._video_encoder: VideoEncoder | None = None
        self._newest: tuple[Exposure, float] | None = None
        self._failure: Exception | None = None
        self._closing = False
        with contextlib.ExitStack() as stack:
            self._camera: Camera = resolve(camera.backend)(launch.layout, camera)
            stack.callback(self._camera.close)
            picture_bytes = 3 * camera.width * camera.height
            self._stills = FrameRing(ring_path(launch, "stills"), 4 * picture_bytes)
            stack.callback(self._stills.close)
            self._packets = FrameRing(ring_path(launch, "video"), picture_bytes)
            stack.callback(self._packets.close)
            self._opened = stack.pop_all()
        self._thread = threading.Thread(target=self._run, name="darkroom", daemon=True)
        self._thread.start()

    def step(self) -> None:
        self._newest = self._camera.expose(), time.monotonic()
        if self._failure:
            raise self._failure
        self._orders.bell.set()

    def close(self) -> None:
        self._closing = True
        self._orders.bell.set()
        self._thread.join()
        self._opened.close()

    def _run(self) -> None:
        done = None
        try:
            while not self._closing:
                newest = self._newest
                if newest and time.monotonic() - newest[1] < STALE_S:
                    self._develop(*newest, is_new=newest is not done)
                    done = newest
                self._orders.bell.wait()
                self._orders.bell.clear()
        except Exception as error:
            self._failure = error

    def _develop(self, exposure: Exposure, arrived_at: float, *, is_new: bool) -> None:
        orders, camera = self._orders, self._settings
        if not orders.video:
            self._video_encoder = None
        film = is_new and orders.video
        examine = is_new and orders.features and self._examination_is_due(arrived_at)
        stills = defaultdict[StillFormat, list[int]](list)
        while orders.stills:
            ticket, kind = orders.stills.popleft()
            stills[kind].append(ticket)
        if not (film or examine or stills):
            return
        size = (camera.width, camera.height) if film or stills else self._small
        frame, at = exposure.develop(*size)
        if film:
            self._film(frame, at)
        for kind, tickets in stills.items():
            data, width, height = self._still_encoder.encode(frame, kind)
            slot = self._stills.write(data)
            for ticket in tickets:
                self._deliver(Still(ticket, slot, width, height, at, intrinsics.unix_us(at)))
        if examine:
            upright = np.rot90(self._shrink(frame).to_ndarray(), -camera.rotate // 90, (1, 2))
            self._deliver(BallDetection(self._finder.find(upright.astype(np.float32)), at))

    def _examination_is_due(self, now: float) -> bool:
        if now < self._examine_at - 0.5 / self._settings.fps:
            return False
        period_s = self._examine_every_s
        self._examine_at = max(self._examine_at + period_s, now + period_s / 2)
        return True

    def _film(self, frame: av.VideoFrame, at: float) -> None:
        self._video_encoder = self._video_encoder or VideoEncoder(self._settings)
        packet, keyframe = self._video_encoder.encode(frame, at, asked=self._orders.keyframe)
        if keyframe:
            self._orders.keyframe = False
        self._deliver(VideoPacket(self._packets.write(packet), next(_numbers), keyframe, at))
