"""The camera backend for the sensor in the head, which the board's ISP reads and scales."""

import contextlib
import fcntl
import logging
import time
from dataclasses import dataclass
from typing import Annotated, Literal

import av
import numpy as np
from av.video.reformatter import ColorRange
from pydantic import Field

from actors.sensors.camera import media_graph
from actors.sensors.camera.auto_exposure import MAX_GAIN, MAX_LINES, MIN_LINES, AutoExposure
from actors.sensors.camera.multi_planar_capture import MultiPlanarCapture, UyvyFrame
from actors.sensors.camera.v4l2 import capture_time
from actors.sensors.camera.videodev2 import (
    V4L2_CID_ANALOGUE_GAIN,
    V4L2_CID_EXPOSURE,
    VIDIOC_S_CTRL,
    Control,
)
from ducklib.fault_log import FaultLog
from ducklib.files import read_record
from ducklib.runtime_file import RuntimeFile
from protocols.base_models import Result
from protocols.file_parsing import DocumentError
from protocols.media_settings import HeadCameraSettings
from protocols.services import MEDIAD, Layout

SENSOR_FPS = 30
SETTLING_FRAMES = 6
"""The first frames after the stream starts are dark, and a snapshot would get one of them."""

log = logging.getLogger(__name__)

# It outlives a Camera, so that each opening does not log the fault again.
_exposure_fault = FaultLog(log, "cannot set the exposure, so the brightness stays as it is: %s")


class _ExposureRecord(Result):
    """Lets each opening start from the light that the last one found, even in a new worker."""

    format_version: Literal[1] = 1
    light: Annotated[float, Field(ge=MIN_LINES, le=MAX_LINES * MAX_GAIN)]


@dataclass(frozen=True)
class _Exposure:
    captured: UyvyFrame
    at: float

    def develop(self, width: int, height: int) -> tuple[av.VideoFrame, float]:
        rows, row_bytes = self.captured.rows.shape
        frame = av.VideoFrame(row_bytes // 2, rows, "uyvy422")
        frame.color_range = ColorRange.JPEG if self.captured.full_range else ColorRange.MPEG
        pixels = np.frombuffer(memoryview(frame.planes[0]), np.uint8).reshape(rows, -1)
        pixels[:, :row_bytes] = self.captured.rows
        return frame, self.at


class Camera:
    def __init__(self, layout: Layout, settings: HeadCameraSettings) -> None:
        devices = media_graph.prepare_camera(layout, settings.module)
        self._sensor = devices.sensor
        self._capture = MultiPlanarCapture(devices.capture, settings.width, settings.height)
        self._sets_exposure = settings.module.exposure_by_mediad
        self._share_kept = min(1.0, settings.fps / SENSOR_FPS)
        self._frames_due = 1 - SETTLING_FRAMES * self._share_kept
        self._exposure_file = RuntimeFile(layout.runtime(MEDIAD.name) / "exposure.json")
        self._auto_exposure = AutoExposure()
        with contextlib.suppress(DocumentError, OSError):
            if record := read_record(_ExposureRecord, self._exposure_file.path):
                self._auto_exposure = AutoExposure(record.light)
        if self._sets_exposure:
            self._write_exposure()

    def expose(self) -> _Exposure:
        """The sensor has one frame rate, so a lower one drops frames."""
        while True:
            if (frame := self._capture.read()) is None:
                continue
            self._frames_due += self._share_kept
            if self._frames_due >= 1:
                self._frames_due -= 1
                self._meter(frame)
                return _Exposure(frame, capture_time(frame.timestamp))

    def close(self) -> None:
        self._exposure_file.write(_ExposureRecord(light=self._auto_exposure.light))
        self._capture.close()

    def _meter(self, frame: UyvyFrame) -> None:
        now = time.monotonic()
        if self._sets_exposure and self._auto_exposure.is_due(now):
            self._auto_exposure.update(float(frame.rows[::8, 1::16].mean()), now)
            self._write_exposure()

    def _write_exposure(self) -> None:
        lines, gain = self._auto_exposure.setting
        try:
            with self._sensor.open("r+b", buffering=0) as sensor:
                fcntl.ioctl(sensor, VIDIOC_S_CTRL, Control(V4L2_CID_EXPOSURE, lines))
                fcntl.ioctl(sensor, VIDIOC_S_CTRL, Control(V4L2_CID_ANALOGUE_GAIN, gain))
        except OSError as error:
            _exposure_fault.set(f"{self._sensor}: {error.strerror}")
        else:
            _exposure_fault.clear()
