"""What a backend must do. Each is built from the Layout and its table of the settings.

Every call may block and may raise: they run on a thread, which reports the fault and tries again.
"""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from av import VideoFrame


class Exposure(Protocol):
    def develop(self, width: int, height: int) -> "tuple[VideoFrame, float]":
        """The picture, at least this large and in any pixel format, and when it was captured.

        Frames that nobody needs are never developed, so costly work belongs here.
        """


class Camera(Protocol):
    def expose(self) -> Exposure:
        """Wait for the next frame."""

    def close(self) -> None: ...


class Microphone(Protocol):
    def read(self) -> bytes:
        """Wait for the next chunk."""

    def close(self) -> None: ...


class Speaker(Protocol):
    def write(self, samples: bytes) -> None: ...
    def close(self) -> None: ...


class Audio(Protocol):
    """Sound has the form that `protocols.media_messages` gives."""

    def open_microphone(self) -> Microphone: ...
    def open_speaker(self) -> Speaker: ...
