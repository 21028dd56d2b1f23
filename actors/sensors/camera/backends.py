"""The interfaces of camera and audio backends. Each is constructed with `(layout, settings)`.

Any method may block or raise: it runs on a background thread, and a failed device is reopened.
"""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from av import VideoFrame


class Exposure(Protocol):
    """A captured frame. Put costly work in `develop`, which is not called for skipped frames."""

    def develop(self, width: int, height: int) -> "tuple[VideoFrame, float]":
        """The decoded frame, at least this size and in any pixel format, and its capture time."""


class Camera(Protocol):
    def expose(self) -> Exposure:
        """Wait for the next frame."""

    def close(self) -> None: ...


class Microphone(Protocol):
    def read(self) -> bytes:
        """Wait for the next `CHUNK_SAMPLES` samples."""

    def close(self) -> None: ...


class Speaker(Protocol):
    def write(self, samples: bytes) -> None: ...
    def close(self) -> None: ...


class Audio(Protocol):
    """`protocols.media_worker_messages` defines the sample format."""

    def open_microphone(self) -> Microphone: ...
    def open_speaker(self) -> Speaker: ...
