"""Messages between mediad's camera worker and the workers that send its output to clients.

The camera worker encodes each image once, into shared memory. A receiver drops video and audio
older than `STALE_S`. Times are on the monotonic clock, which all processes share.
"""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from protocols.actor_messages import Message, WorkerRequest
from protocols.session import Peer

CAMERA_ROLE = "camera"

STALE_S = 0.25
STILL_TIMEOUT_S = 12.0
"""Long enough for the camera worker to start on a robot that is short of CPU."""
IDLE_S = 20.0
"""A worker gives back the memory of its media libraries after this long with no use for them."""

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
    """What is needed from the camera worker. The socket actor adds its own needs to the web
    worker's, and passes them on."""

    role: str = ""
    """The worker that receives the video and the microphone's sound."""
    stills: bool = False
    """Keep the camera open, so that a still does not have to wait for it to start."""
    video: bool = False
    microphone: bool = False
    features: bool = False

    @property
    def any(self) -> bool:
        return self.stills or self.video or self.microphone or self.features


class KeyframeRequest(Message):
    """Asks for a keyframe soon, without waiting for the one that comes each second."""

    sender_is_behind: bool = False
    """Packets were dropped on the robot for their age, and not lost on the network."""


class VideoPacket(Message):
    """One unrotated frame of H.264 constrained baseline, Annex B. A keyframe has SPS and PPS."""

    slot: FrameSlot
    number: int
    """Consecutive, so that a receiver can detect a lost packet."""
    keyframe: bool
    captured_at: float
    size: tuple[int, int]
    """The width and the height. They change only at a keyframe."""
    late: bool = False
    """The next frame was already due when this one had been encoded."""


class StillFormat(StrEnum):
    JPEG = "jpeg"
    PNG = "png"
    UYVY = "uyvy"
    """The only format that is not rotated to be upright."""


class TakeStill(WorkerRequest):
    """Asks the socket actor for the newest frame, opening the camera if need be.

    The reply is a Still.
    """

    format: StillFormat

    @property
    def name(self) -> str:
        return "a request for a picture"


class Still(Message):
    slot: FrameSlot
    width: int
    height: int
    captured_at_unix_us: int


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
    video_peer: Peer | None = None
    restarting: bool = False
    """The worker is about to be replaced, and its ports stay open meanwhile."""


class BehavioursWatching(Message):
    """Tells the web worker, which has the indicator, whether a behaviour is using the camera."""

    watching: bool
