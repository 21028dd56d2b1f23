"""What only the network carries: `/session`, close codes, WebRTC's signalling and `teleop`."""

from enum import IntEnum, StrEnum
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from protocols.models import Maybe, Params, Result
from protocols.robot import Head, Mouth, Pose, Twist
from protocols.state import Driver, Motion, Odometry, Safety

Counter = Annotated[int, Field(ge=0, lt=2**63)]


class AccessLevel(StrEnum):
    DRIVE = "drive"
    VIEW = "view"
    ANONYMOUS = "anonymous"


class CloseCode(IntEnum):
    """Why the robot closed a WebSocket."""

    DONE = 1000
    STOPPING = 1001
    NOT_TEXT = 1003
    TOO_LONG = 1009
    TRY_LATER = 1013
    TOKEN_REVOKED = 4401
    CONSENT_WITHDRAWN = 4403
    SILENT = 4408
    TOO_FAST = 4429


class BrowserIceServer(Result):
    urls: str
    username: Maybe[str] = None
    credential: Annotated[Maybe[str], Field(repr=False)] = None


class SessionInfo(Result):
    kind: AccessLevel
    name: str
    consent: bool
    ice_servers: tuple[BrowserIceServer, ...]
    max_round_trip_ms: int


class _Signal(Params):
    """Other people's clients add members of their own."""

    model_config = ConfigDict(extra="ignore")


class Description(_Signal):
    type: Literal["answer"]
    sdp: str


class Candidate(_Signal):
    candidate: str


class Signal(_Signal):
    """A client's message on the signalling socket."""

    type: Literal["list", "listConsumers", "setPeerStatus", "startSession", "peer", "endSession"]
    peer_id: Annotated[str | None, Field(alias="peerId")] = None
    session_id: Annotated[str | None, Field(alias="sessionId")] = None
    media: bool = True
    sdp: Description | None = None
    ice: Candidate | None = None


class TeleopCommand(Params):
    """A client's message on `teleop`."""

    seq: Counter
    ack: Counter
    """The newest `Telemetry.seq` that it has had, which tells the robot how old this can be."""
    move: Twist | None = None
    head: Head | None = None
    pose: Pose | None = None
    mouth: Mouth | None = None


class Summary(Result):
    """As much of `robot.state` as fits one packet."""

    t: float
    policy: str
    move: Motion
    safety: Safety
    odom: Odometry
    holder: Maybe[Driver] = None
    halted_by: Maybe[Driver] = None


class Telemetry(Result):
    """The robot's message on `teleop`."""

    seq: int
    ack: int | None
    round_trip_ms: float
    state: Summary | None
