"""Messages between mediad's camera worker and the workers that send its output to clients.

The camera worker encodes each image once, into shared memory. A receiver drops video and audio
older than `STALE_S`. Times are on the monotonic clock, which all processes share.
"""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from protocols.actor_messages import Message, WorkerRequest
from protocols.errors import RpcError, UnreachableError

CAMERA_ROLE = "camera"

STALE_S = 0.25
STILL_TIMEOUT_S = 3.0

SAMPLE_RATE = 48_000
CHUNK_SAMPLES = 960
"""20 ms. All sound is mono, as signed 16-bit little-endian samples."""


@dataclass(frozen=True)
class FrameSlot:
    """Where a frame is in a shared-memory ring."""

    ring: Path
    offset: int
    size: int
    checksum: int
    """Lets a reader detect that the frame has been overwritten. A sequence number in the ring would
    be reliable only with a memory barrier between the processes."""


class MediaDemand(Message):
    """What the worker `role` needs. Sent at each change, and when the camera worker starts."""

    role: str
    stills: bool = False
    """Keep the camera open, so that a still does not have to wait for it to start."""
    video: bool = False
    microphone: bool = False


class KeyframeRequest(Message):
    """Asks for a keyframe soon, without waiting for the one that comes each second."""


class VideoPacket(Message):
    """One unrotated frame of H.264 constrained baseline, Annex B. A keyframe has SPS and PPS."""

    slot: FrameSlot
    number: int
    """Consecutive, so that a receiver can detect a lost packet."""
    keyframe: bool
    captured_at: float


class StillFormat(StrEnum):
    JPEG = "jpeg"
    PNG = "png"
    UYVY = "uyvy"
    """The only format that is not rotated to be upright."""


class TakeStill(WorkerRequest):
    """Asks for the newest frame, opening the camera if need be. The reply is a Still."""

    format: StillFormat


class Still(Message):
    slot: FrameSlot
    width: int
    height: int
    captured_at_unix_us: int


def why_no_still(error: RpcError, *, worker_up: bool) -> str:
    """The reason to show a user when a TakeStill has failed with `error`."""
    timed_out = worker_up and isinstance(error, UnreachableError)
    return f"the camera gave no frame in {STILL_TIMEOUT_S:g} s" if timed_out else error.message


class AudioChunk(Message):
    """`CHUNK_SAMPLES` from the microphone, or any number of samples for the speaker."""

    samples: bytes
    at: float


class WebStatus(Message):
    """The web worker's part of `media.status`. Sent to the socket actor at each change."""

    role: str
    peers: int = 0
    watching: int = 0
    port: int | None = None
    signalling_port: int | None = None
    consent: bool = False
    tls_authority: str | None = None


class BehavioursWatching(Message):
    """Tells the web worker, which has the indicator, whether a behaviour is using the camera."""

    watching: bool
