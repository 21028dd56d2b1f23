"""Captures frames, and turns the newest into what is in demand: video, stills, ball detections."""

import itertools
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing

import av
import numpy as np

from actors.runtime.class_loader import resolve
from actors.runtime.frame_ring import FrameRing, ring_path
from actors.runtime.launch_context import Launch
from actors.sensors.camera.backends import Camera, Exposure
from actors.sensors.camera.ball_detector import BallDetector
from actors.sensors.camera.device_thread import DeviceLoop
from actors.sensors.camera.encoders import Converter, StillEncoder, VideoEncoder
from actors.sensors.camera.intrinsics import lens_and_source
from actors.sensors.camera.messages import BallDetection, PipelineDemand, StillsDone, unix_us
from protocols.actor_messages import Message
from protocols.media import VideoStep
from protocols.media_settings import MediaSettings
from protocols.media_worker_messages import STALE_S, Still, TakeStill, VideoPacket

DETECTION_PIXELS = 320 * 240

_packet_numbers = itertools.count()


def detection_size(width: int, height: int) -> tuple[int, int]:
    scale = min(1.0, math.sqrt(DETECTION_PIXELS / (width * height)))
    return round(width * scale), round(height * scale)


class FramePicker:
    """Picks frames at a rate below the camera's, as evenly as the camera's rate allows."""

    def __init__(self, camera_fps: int) -> None:
        self._camera_fps = camera_fps
        self._due_at = 0.0

    def picks(self, arrived_at: float, hz: float) -> bool:
        if hz >= self._camera_fps:
            return True
        if arrived_at < self._due_at - 0.5 / self._camera_fps:
            return False
        self._due_at = max(self._due_at + 1 / hz, arrived_at + 0.5 / hz)
        return True


class FramePipeline:
    """One thread captures frames, and another encodes only the newest one.

    A slow encoder therefore skips frames instead of building up a delay.
    """

    def __init__(
        self,
        launch: Launch,
        settings: MediaSettings,
        demand: PipelineDemand,
        deliver: Callable[[Message], None],
    ) -> None:
        self._launch = launch
        self._settings = settings.camera
        self._demand = demand
        self._deliver = deliver
        self._detection_size = detection_size(self._settings.width, self._settings.height)
        self._shrink = Converter("yuv444p", *self._detection_size)
        lens = lens_and_source(settings)[0].scaled_to(*self._detection_size)
        self._detector = BallDetector(settings.perception, lens, self._settings.rotate)
        self._detection_hz = settings.perception.features_hz
        self._detection_picker = FramePicker(self._settings.fps)
        self._video_picker = FramePicker(self._settings.fps)
        self._still_encoder = StillEncoder(self._settings)
        self._video_encoder: VideoEncoder | None = None
        self._stills_taken: set[TakeStill] = set()
        self._newest: tuple[Exposure, float] | None = None
        self._failure: Exception | None = None
        self._closing = False

    def capture(self) -> DeviceLoop:
        camera: Camera = resolve(self._settings.backend)(self._launch.layout, self._settings)
        image_bytes = 3 * self._settings.width * self._settings.height
        with (
            closing(camera),
            closing(FrameRing(ring_path(self._launch, "stills"), 4 * image_bytes)) as self._stills,
            closing(FrameRing(ring_path(self._launch, "video"), image_bytes)) as self._packets,
        ):
            encoder = threading.Thread(target=self._encode_loop, name="encoder", daemon=True)
            encoder.start()
            try:
                while not self._failure:
                    self._newest = camera.expose(), time.monotonic()
                    self._demand.wakeup.set()
                    yield
                raise self._failure
            finally:
                self._closing = True
                self._demand.wakeup.set()
                encoder.join()

    def _encode_loop(self) -> None:
        previous = None
        try:
            while not self._closing:
                if newest := self._newest:
                    self._process(*newest, is_new=newest is not previous)
                    previous = newest
                self._demand.wakeup.wait()
                self._demand.wakeup.clear()
        except Exception as error:
            self._failure = error

    def _process(self, exposure: Exposure, arrived_at: float, *, is_new: bool) -> None:
        step = self._demand.video
        if self._video_encoder and self._video_encoder.step != step:
            self._video_encoder = None
        video = step if step and is_new and self._video_picker.picks(arrived_at, step.fps) else None
        detect = (
            is_new
            and self._demand.features
            and self._detection_picker.picks(arrived_at, self._detection_hz)
        )
        stills = self._take_still_requests(arrived_at)
        sizes = []
        if video:
            sizes.append((video.width, video.height))
        if detect:
            sizes.append(self._detection_size)
        if stills:
            sizes.append((self._settings.width, self._settings.height))
        if not sizes:
            return
        frame, at = exposure.develop(*max(sizes))
        if video:
            self._encode_video(frame, at, video, due_at=arrived_at + 1 / video.fps)
        for kind in {request.format for request in stills}:
            data, width, height = self._still_encoder.encode(frame, kind)
            still = Still(self._stills.write(data), width, height, unix_us(at))
            self._deliver(StillsDone(frozenset(r for r in stills if r.format is kind), still))
        if detect:
            planes = self._shrink(frame).to_ndarray().astype(np.float32)
            self._deliver(BallDetection(self._detector.find(planes), at))

    def _take_still_requests(self, arrived_at: float) -> set[TakeStill]:
        """The requests that a frame from this time is recent enough for.

        A request stays in `demand.stills` until the actor handles StillsDone, so those that an
        earlier call has taken are left out.
        """
        asked = self._demand.stills
        ready = {request for request, at in asked.items() if at - arrived_at < STALE_S}
        new = ready - self._stills_taken
        self._stills_taken = ready
        return new

    def _encode_video(
        self, frame: av.VideoFrame, at: float, step: VideoStep, due_at: float
    ) -> None:
        self._video_encoder = self._video_encoder or VideoEncoder(step)
        data, keyframe = self._video_encoder.encode(frame, at, force_keyframe=self._demand.keyframe)
        if keyframe:
            self._demand.keyframe = False
        slot = self._packets.write(data)
        size = (step.width, step.height)
        late = time.monotonic() > due_at
        self._deliver(VideoPacket(slot, next(_packet_numbers), keyframe, at, size, late))
