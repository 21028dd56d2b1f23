"""`media.*`: the methods for camera images, ball detections and mediad's status."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from protocols.base_models import Maybe, NoParams, Params, Result, Vector
from protocols.method import Event, Lane, Method
from protocols.services import MEDIAD
from protocols.via_and_priority import Via

Rotation = Literal[0, 90, 180, 270]
"""The clockwise rotation, in degrees, that makes the sensor's picture upright."""


class RawFrame(Result):
    """This JSON line is followed by `bytes` bytes of pixels, and then the connection closes."""

    width: int
    height: int
    format: Literal["UYVY"] = "UYVY"
    bytes: int
    captured_at_unix_us: int
    rotate: Rotation


class Intrinsics(Result):
    """In pixels of the sensor's image, before it is rotated."""

    fx: float
    fy: float
    cx: float
    cy: float
    calibrated: bool
    source: str
    """`robot` for `[media.intrinsics]`, `family` for the board's lens, or `fov_deg`."""
    distortion: Maybe[tuple[float, ...]] = None
    """k1, k2, p1, p2 and k3, as in OpenCV."""


class Video(Result):
    width: int
    height: int
    rotate: Rotation
    mono_ns: int
    real_ns: int
    """The same instant as `mono_ns`, on the robot's wall clock."""
    intrinsics: Maybe[Intrinsics] = None

    def scaled_to(self, width: int, height: int) -> "Video":
        x = width / self.width
        y = height / self.height
        if lens := self.intrinsics:
            pixels = {"fx": lens.fx * x, "fy": lens.fy * y, "cx": lens.cx * x, "cy": lens.cy * y}
            lens = lens.model_copy(update=pixels)
        return self.model_copy(update={"width": width, "height": height, "intrinsics": lens})


class StepReason(StrEnum):
    ENCODER = "encoder"
    LOOP = "loop"
    HEAT = "heat"


_STEP_CAUSES = {
    StepReason.ENCODER: "frames were not encoded and sent in time",
    StepReason.LOOP: "the control loop missed ticks",
    StepReason.HEAT: "the CPU was hot",
}


class VideoStep(Result):
    """The video's format now. It steps down while the robot is short of CPU, or hot."""

    number: int
    """0 is the format in the settings, and `last` is the lowest."""
    last: int
    width: int
    height: int
    fps: int
    bitrate_kbps: int
    reason: Maybe[StepReason] = None
    """Why it last stepped down. Absent at step 0."""

    def __str__(self) -> str:
        cause = f", because {_STEP_CAUSES[self.reason]}" if self.reason else ""
        video = f"{self.width}x{self.height}, {self.fps} fps, {self.bitrate_kbps} kb/s"
        return f"step {self.number} of {self.last}: {video}{cause}"


class Picture(Result):
    """A JPEG, already rotated to be upright."""

    width: int
    height: int
    format: Literal["jpeg"] = "jpeg"
    data: Annotated[str, Field(repr=False)]
    """Base64."""
    captured_at_unix_us: int


class Watch(Params):
    hz: Annotated[float, Field(ge=0.1, le=2)] = 1


class Sample(Params):
    hz: Annotated[float, Field(ge=0.1, le=30)] | None = None
    """By default, the `features_hz` setting."""


class Streaming(Result):
    """A subscription is accepted even with no camera. Its events begin when a camera appears."""

    accepted: bool = True
    unavailable: Maybe[str] = None


class Placed(Result):
    """The ball's centre relative to the trunk: x ahead, y left, z up, in metres.

    The axes follow the trunk's heading but stay level, so walking sway does not affect them.
    """

    position: Vector
    bearing: float
    """Radians, positive to the left."""
    distance: float
    """Horizontal, in metres."""


class Ball(Result):
    bearing: float
    """From the camera's axis, in radians, positive to the left."""
    elevation: float
    """Positive above the axis."""
    distance: float
    """From the lens to the ball's centre, in metres, by its apparent size."""
    clipped: bool
    """The edge of the picture, or something nearer, hides part of the ball."""
    trunk: Maybe[Placed] = None
    """Absent while robotd gives no head pose for the moment of capture."""


class Features(Result):
    t_ns: int
    """When the frame was captured, on the clock of `robot.state`'s `t_ns`."""
    captured_at_unix_us: int
    ball: Ball | None


class DeviceState(StrEnum):
    IDLE = "idle"
    """Closed, because no client needs it."""
    OPEN = "open"
    FAILED = "failed"
    """Retried for as long as a client needs it."""


class Device(Result):
    state: DeviceState = DeviceState.IDLE
    reason: Maybe[str] = None


class Status(Result):
    camera: Device
    microphone: Device
    speaker: Device
    session_open: bool
    """A peer is connected from the network."""
    peers: int
    watching: int
    """How many peers have asked for pictures or sound. Recent `/frame` requests count as one,
    and so do the behaviours that use the camera."""
    port: int | None
    signalling_port: int | None
    video: Maybe[VideoStep] = None
    """Absent while nobody receives video."""


class TlsAuthority(Result):
    pem: str | None
    """Null unless mediad is running with `tls = true`."""


_PICTURE_TIMEOUT_S = 15.0
_NETWORK, _STREAM = Via.NETWORK, Lane.STREAM

# fmt: off
FRAME = Method("media.frame", NoParams, RawFrame, "One fresh frame, as raw bytes after the answer.",
               service=MEDIAD, timeout_s=_PICTURE_TIMEOUT_S)
VIDEO = Method("media.video", NoParams, Video, "The video's size, rotation, clocks and lens.",
               service=MEDIAD, via=_NETWORK)
GET_FRAME = Method("media.get_frame", NoParams, Picture, "One fresh frame, as a JPEG.",
                   service=MEDIAD, via=_NETWORK, lane=Lane.SLOW, timeout_s=_PICTURE_TIMEOUT_S,
                   needs_consent=True, ours=True)
PICTURE = Event("media.picture", Picture, "A fresh frame, as a JPEG.", ours=True)
WATCH = Method("media.watch", Watch, Streaming, "Stream `media.picture` at `hz`, which is up to 2.",
               service=MEDIAD, via=_NETWORK, lane=_STREAM, streams=PICTURE, params_optional=True,
               needs_consent=True, ours=True)
SEEN = Event("media.seen", Features, "What one frame shows.", perishable=True, ours=True)
FEATURES = Method("media.features", Sample, Streaming,
                  "Stream `media.seen`: the ball's bearing and distance, from pixels.",
                  service=MEDIAD, via=_NETWORK, lane=_STREAM, streams=SEEN, params_optional=True,
                  needs_consent=True, ours=True)
STATUS = Method("media.status", NoParams, Status, "Each device's state, and who is connected.",
                service=MEDIAD, via=_NETWORK, ours=True)
TLS_AUTHORITY = Method("media.tlsAuthority", NoParams, TlsAuthority,
                       "The certificate that a device must trust to reach the robot over TLS.",
                       service=MEDIAD, ours=True)
# fmt: on

NEEDS_CONSENT = frozenset(
    row.name for row in globals().values() if isinstance(row, Method) and row.needs_consent
)
"""The names of the methods that need consent. Users' scripts may import it; no daemon uses it."""
