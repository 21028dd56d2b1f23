"""Pictures and sound between the worker that owns the devices and the workers that pass them on.

The owner encodes everything, each thing once, so a consumer only copies bytes out of a ring.
Nothing is queued: what is older than `STALE_S` on arrival is dropped, by whoever receives it.
Times are on the monotonic clock that every process shares.
"""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from protocols.messages import Message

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
    """Shows an overwritten frame. A sequence number would need a memory barrier to do that."""


class MediaDemand(Message):
    """All that `role` wants now. Send it at each change, and again when the owner comes up.

    It lapses when that role's worker ends. Devices are open only while someone wants them.
    """

    role: str
    stills: bool = False
    """Keep the camera open, so that a still takes one frame's time rather than a start-up."""
    video: bool = False
    microphone: bool = False


class KeyframeRequest(Message):
    """Make the next packet a keyframe. One comes each second anyway, and first."""


class VideoPacket(Message):
    """One picture: H.264 constrained baseline, Annex B, as the sensor sees it, not turned.

    A keyframe carries its SPS and PPS. After a packet that is missing, stale or overwritten,
    send `KeyframeRequest` and skip to the next keyframe.
    """

    slot: FrameSlot
    number: int
    """One more than the packet before."""
    keyframe: bool
    captured_at: float


class StillFormat(StrEnum):
    JPEG = "jpeg"
    PNG = "png"
    UYVY = "uyvy"
    """The only one that is not turned upright."""


class TakeStill(Message):
    """Opens the camera if need be, and leaves it open for a few seconds more.

    `Still` or `NoStill` comes back within `STILL_TIMEOUT_S`, unless the owner dies or hangs:
    keep a deadline too.
    """

    role: str
    ticket: int
    format: StillFormat


class Still(Message):
    """The newest frame, which is never older than `STALE_S`."""

    ticket: int
    slot: FrameSlot
    width: int
    height: int
    captured_at: float
    captured_at_unix_us: int


class NoStill(Message):
    ticket: int
    reason: str


class AudioChunk(Message):
    """From the owner, `CHUNK_SAMPLES` of the microphone. To it, any length for the speaker.

    The speaker opens at the first sound that is not silence, and closes after a silent second.
    """

    samples: bytes
    at: float


class Sessions(Message):
    """Who is connected from the network. Send it to the socket role, as `MediaDemand` is sent."""

    role: str
    peers: int = 0
    watching: int = 0
    """How many of them are getting pictures or sound."""
    port: int | None = None
    signalling_port: int | None = None
