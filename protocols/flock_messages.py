"""The messages on a flock's bus: nine kinds from quackd 0.27.0, unchanged, and five of our own.

quackd is third-party flocking software that these robots interoperate with. It drops a message with
an unknown field or kind, so our own kinds use topics that it does not subscribe to.
"""

from enum import StrEnum
from functools import cache
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, ConfigDict, Field, JsonValue, TypeAdapter, ValidationError

from protocols.base_models import Maybe, Model, explain, matching
from protocols.behaviour import check_result

MAX_MESSAGE_BYTES = 64 * 1024
MAX_MEMBERS = 256
MAX_TEXT = 400
COORDINATOR = "coordinator"
"""The `src` of every message from the coordinator of a run (one execution of a task)."""
FENCED_PREFIX = "dt-"
"""The prefix of our coordinator's task ids. It tells members to expect BEAT and GRANT messages."""

EPOCHS_PER_TERM = 1_000_000
"""The epochs of a term's orders start at the term times this, so that an order shows its term."""

Label = Annotated[str, matching(r"^[^\p{Cc}]*$", "text without control characters", max_length=64)]
Seconds = Annotated[float, Field(ge=-1e12, le=1e12)]
Distance = Annotated[float, Field(ge=0, le=1e6)]
Offset = Annotated[float, Field(ge=-1e6, le=1e6)]
Term = Annotated[int, Field(ge=0, le=10_000)]
"""It is 0 for the coordinator that began a run, and rises with each election of another."""
Detail = Annotated[str, Field(max_length=MAX_TEXT)]
Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]


class Topic(StrEnum):
    """The last part of the MQTT topic `<prefix>/<flock>/<topic>`. No message is retained."""

    CONTROL = "ctl"
    HEARTBEAT = "hb"
    PRESENCE = "presence"
    CLOCK = "clock"
    FENCE = "fence"
    BEHAVIOUR = "behaviour"

    @property
    def qos(self) -> int:
        """Only `ctl` needs redelivery. Messages on the other topics are sent periodically."""
        return 1 if self is Topic.CONTROL else 0


class Role(StrEnum):
    SEARCH = "SEARCH"
    KICK = "KICK"
    YIELD = "YIELD"
    STOP = "STOP"
    SPOT = "SPOT"
    JUDGE = "JUDGE"


class Outcome(StrEnum):
    SUCCESS = "success"
    FAILURE = "failure"
    CANCELLED = "cancelled"


class OrderStatus(StrEnum):
    """How a member's order ended."""

    KICKED = "kicked"
    MISS = "miss"
    FELL = "fell"
    SEARCH_EMPTY = "search_empty"
    BUDGET = "budget"
    ABORTED = "aborted"
    KICK_DONE = "kick_done"


class LenientModel(Model):
    """Coerces types as quackd does, but requires numbers to be finite."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class RoleNeeds(LenientModel):
    requires: tuple[str, ...]
    needs: dict[str, JsonValue] = Field(default_factory=dict)
    count: int = 1


class Task(LenientModel):
    task_id: Label
    name: str
    goal: str
    target: str = "ball"
    kick_leg: Literal["left", "right"] = "right"
    stop_distance: Annotated[float, Field(ge=0.1, le=1)] = 0.22
    step_deg: Annotated[float, Field(ge=15, le=120)] = 45.0
    restart_s: Annotated[float, Field(gt=0, le=120)] = 8.0
    timeout_s: Annotated[float, Field(gt=0, le=600)] = 90.0
    max_search_rounds: Annotated[int, Field(ge=1, le=10)] = 2
    success_moved_m: Annotated[float, Field(gt=0, le=2)] = 0.3
    roles: dict[str, RoleNeeds] = Field(default_factory=dict)
    frame_hints: bool = False
    judge_margin_m: Annotated[float, Field(ge=0, le=0.5)] = 0.15
    judge_timeout_s: Annotated[float, Field(gt=0, le=60)] = 6.0


class Wedge(LenientModel):
    """The range of headings in which one member searches."""

    start_deg: Offset
    end_deg: Offset


class Sighting(LenientModel):
    target: str
    frame: Literal["arena"] = "arena"
    x_m: Offset
    y_m: Offset
    by: Label
    est_dist_m: Distance
    bearing_deg: Offset


class MessageHeader(LenientModel):
    topic: ClassVar[Topic] = Topic.CONTROL

    t: Seconds
    """Seconds since the run began, by the coordinator's clock."""
    src: Label
    task_id: Label


class TaskAnnouncement(MessageHeader):
    kind: Literal["TASK"] = "TASK"
    task: Task
    members: Annotated[tuple[Label, ...], Field(max_length=MAX_MEMBERS)]


class Bid(MessageHeader):
    kind: Literal["BID"] = "BID"
    ball_dist_m: Distance
    bearing_deg: Offset = 0.0
    confidence: float = 1.0
    role: Label | None = None
    provides: tuple[str, ...] = ()
    datasheet: dict[str, JsonValue] | None = None
    mobility: str | None = None


class Claim(MessageHeader):
    kind: Literal["CLAIM"] = "CLAIM"
    kicker: Label
    lease_s: Seconds = 6.0
    assignments: dict[str, Label] = Field(default_factory=dict)


class RoleAssignment(MessageHeader):
    kind: Literal["ROLE"] = "ROLE"
    duck: Label
    role: Role
    wedge: Wedge | None = None
    min_sep_m: Distance = 0.4
    retreat: bool = False
    flock_role: Label | None = None
    seq: int = 0
    """The order's sequence number, or "epoch". Our coordinator increases it for each new order."""
    hint: Sighting | None = None
    kicker: Label | None = None


class Heartbeat(MessageHeader):
    topic = Topic.HEARTBEAT

    kind: Literal["HB"] = "HB"
    role: Label
    posture: Label = "standing"
    fallen: bool = False
    battery_percent: float | None = None
    x: Offset | None = None
    y: Offset | None = None
    steps: int = 0


class Report(MessageHeader):
    kind: Literal["RESULT"] = "RESULT"
    status: OrderStatus
    detail: str = ""
    ball_moved_m: Distance | None = None


class Hint(MessageHeader):
    kind: Literal["HINT"] = "HINT"
    hint: Sighting


class Verdict(MessageHeader):
    kind: Literal["VERDICT"] = "VERDICT"
    target: str
    kicker: Label
    verdict: Literal["moved", "not_moved", "lost"]
    moved_m: Distance | None = None
    ref: dict[str, Offset] = Field(default_factory=dict)
    seen: dict[str, Offset] | None = None
    frames: int = 0


class Talk(MessageHeader):
    kind: Literal["TALK"] = "TALK"
    to: Label | None = None
    text: Text


class Done(LenientModel):
    """An order's result. PRESENCE repeats it until the next order, in case RESULT is lost."""

    status: OrderStatus | Literal["moved", "not_moved", "lost"]
    detail: Detail = ""
    moved_m: Distance | None = None


class Extension(MessageHeader):
    """The base of our own kinds. Unknown fields are ignored. A breaking change increments `v`."""

    model_config = ConfigDict(extra="ignore")

    v: Literal[1] = 1
    node: Label
    """The sender's node id, which is random and changes whenever the sender restarts."""


class Ballot(LenientModel):
    """A member's part in replacing a run's coordinator. Only a voter sends `lost` or `vote`."""

    model_config = ConfigDict(extra="ignore")

    term: Term = 0
    voter: bool = False
    """A BEAT has named the sender's node as a voter."""
    beat_t: Seconds | None = None
    """The `t` of the newest BEAT of this term that the sender has received."""
    lost: bool = False
    """The coordinator is silent, so the sender is ready to vote."""
    vote: Maybe[Label] = None
    """The node that the sender has voted for in this term."""


class Presence(Extension):
    """Every member sends this once a second. Outside a run, `task_id` is empty."""

    topic = Topic.PRESENCE

    kind: Literal["PRESENCE"] = "PRESENCE"
    stamp: Seconds
    """The time on the sender's clock. A GRANT copies this time, and its lease starts from it."""
    unfit: Detail | None = None
    """Why the sender cannot take orders at the moment."""
    epoch: int = 0
    """The epoch of the newest order that the sender has started, or 0."""
    done: Done | None = None
    pose: tuple[Offset, Offset, Offset] | None = None
    """The sender's x, y and yaw, by odometry."""
    ball: tuple[Offset, Offset] | None = None
    """Where the sender saw the ball within the last second, in the same frame as `pose`."""
    ballot: Maybe[Ballot] = None


class CoordinatorHeartbeat(Extension):
    """Our coordinator sends this once a second, to show that it is alive and share its clock."""

    topic = Topic.CLOCK

    kind: Literal["BEAT"] = "BEAT"
    host: Label
    """The name of the robot on which the coordinator runs."""
    over: bool = False
    outcome: Outcome | None = None
    reason: Detail | None = None
    term: Term = 0
    voters: Annotated[tuple[Label, ...], Field(max_length=MAX_MEMBERS)] = ()
    """The nodes that may vote, and have not yet said that they know it."""


class Grant(Extension):
    """Lets one node act on one KICK order, until that node's clock reads `stamp + lease_s`."""

    topic = Topic.FENCE

    kind: Literal["GRANT"] = "GRANT"
    holder: Label
    """The kicker's node id."""
    epoch: int
    stamp: Seconds
    lease_s: Annotated[float, Field(gt=0, le=600)]


class BehaviourPlan(Extension):
    """Announces a run of the `behaviour` task. The coordinator repeats it until the run is over."""

    topic = Topic.BEHAVIOUR

    kind: Literal["PLAN"] = "PLAN"
    behaviour: Label
    members: Annotated[tuple[Label, ...], Field(max_length=MAX_MEMBERS)]
    """A member's index is its place in this list."""
    timeout_s: Annotated[float, Field(gt=0, le=600)]
    start_t: Seconds | None = None
    """When the behaviour begins, on the run's clock. It is set once every member is ready."""


class Phase(StrEnum):
    LOADING = "loading"
    READY = "ready"
    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"


class BehaviourStatus(Extension):
    """Each member of a `behaviour` run sends this once a second, and when it changes."""

    topic = Topic.BEHAVIOUR

    kind: Literal["STATUS"] = "STATUS"
    phase: Phase
    detail: Detail = ""
    result: Annotated[JsonValue, AfterValidator(check_result)] = None
    start_t: Seconds | None = None


Announcement = TaskAnnouncement | BehaviourPlan
FlockMessage = (
    TaskAnnouncement
    | Bid
    | Claim
    | RoleAssignment
    | Heartbeat
    | Report
    | Hint
    | Verdict
    | Talk
    | Presence
    | CoordinatorHeartbeat
    | Grant
    | BehaviourPlan
    | BehaviourStatus
)


class MalformedError(ValueError):
    """A payload is not a valid flock message."""


def encode(message: FlockMessage) -> bytes:
    return message.model_dump_json().encode()


def decode(payload: bytes) -> FlockMessage:
    try:
        return _adapter().validate_json(payload)
    except ValidationError as error:
        raise MalformedError(explain(error)) from None


@cache
def _adapter() -> TypeAdapter[FlockMessage]:
    return TypeAdapter(Annotated[FlockMessage, Field(discriminator="kind")])
