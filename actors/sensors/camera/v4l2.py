"""The camera backend for a single-planar Video4Linux device, such as a USB camera."""

import contextlib
import time
from dataclasses import dataclass

import av
from av.container import InputContainer

from protocols.media_settings import CameraSettings
from protocols.services import Layout

_MAX_DRIVER_DELAY_S = 1.0


@dataclass(frozen=True)
class _Exposure:
    frame: av.VideoFrame
    at: float

    def develop(self, width: int, height: int) -> tuple[av.VideoFrame, float]:
        return self.frame, self.at


class Camera:
    def __init__(self, layout: Layout, settings: CameraSettings) -> None:
        self._device = settings.device
        self._container = self.open(settings)
        self._stream = self._container.streams.video[0]
        actual = f"{self._stream.width}x{self._stream.height}"
        if actual != _size(settings):  # The kernel driver silently picks the nearest size it has.
            self.close()
            raise ValueError(
                f"{settings.device} gives {actual}, not {_size(settings)}: "
                "change width and height in [media.camera]"
            )

    def open(self, settings: CameraSettings) -> InputContainer:
        options = {"video_size": _size(settings), "framerate": str(settings.fps)}
        return av.open(settings.device, "r", format="v4l2", options=options)

    def expose(self) -> _Exposure:
        while True:
            data, at = self._read()
            with contextlib.suppress(av.InvalidDataError):  # USB sometimes corrupts a frame.
                if data and (frames := self._stream.codec_context.decode(av.Packet(data))):
                    return _Exposure(frames[-1], at)

    def close(self) -> None:
        self._container.close()

    def _read(self) -> tuple[bytes, float]:
        """Returns the next packet's bytes and its capture time.

        The bytes are copied, because closing the device unmaps the kernel driver's buffer even
        while a frame still refers to it.
        """
        packet = next(self._container.demux(self._stream))
        if packet.pts is None:
            raise EOFError(f"{self._device} has stopped sending frames")
        return bytes(packet), capture_time(float(packet.pts * (packet.time_base or 0)))


def capture_time(timestamp: float) -> float:
    """Most kernel drivers use the monotonic clock. For one that does not, use the arrival time."""
    now = time.monotonic()
    return timestamp if 0 <= now - timestamp < _MAX_DRIVER_DELAY_S else now


def _size(settings: CameraSettings) -> str:
    return f"{settings.width}x{settings.height}"
