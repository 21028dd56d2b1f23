"""Formats for network peers: `/session`, WebSocket close codes, WebRTC signalling, `teleop`.

`teleop` is the WebRTC data channel that carries driving commands and telemetry.
"""

from enum import IntEnum, StrEnum
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from protocols.base_models import Maybe, Params, Result
from protocols.robot import Head, Mouth, Pose, Twist
from protocols.state import Driver, Motion, Odometry, Safety

Counter = Annotated[int, Field(ge=0, lt=2**63)]

MAX_SIGNALS = 64
"""The most `peer` messages (an SDP answer or an ICE candidate) that one WebRTC session accepts."""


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


class _LenientParams(Params):
    """Ignores unknown members, which third-party clients send."""

    model_config = ConfigDict(extra="ignore")


class SdpAnswer(_LenientParams):
    type: Literal["answer"]
    sdp: str


class IceCandidate(_LenientParams):
    candidate: str


class Signal(_LenientParams):
    """A client's message on the signalling socket."""

    type: Literal["list", "listConsumers", "setPeerStatus", "startSession", "peer", "endSession"]
    peer_id: Annotated[str | None, Field(alias="peerId")] = None
    session_id: Annotated[str | None, Field(alias="sessionId")] = None
    media: bool = True
    sdp: SdpAnswer | None = None
    ice: IceCandidate | None = None


class TeleopCommand(Params):
    """A client's message on `teleop`."""

    seq: Counter
    ack: Counter
    """The newest `Telemetry.seq` that the client has received. The robot knows when it sent that
    telemetry, and this command was sent later. That gives an upper bound on the command's age,
    which the robot uses to refuse late commands."""
    move: Twist | None = None
    head: Head | None = None
    pose: Pose | None = None
    mouth: Mouth | None = None


class StateSummary(Result):
    """The part of `robot.state` that telemetry carries. It fits in one network packet."""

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
    state: StateSummary | None
