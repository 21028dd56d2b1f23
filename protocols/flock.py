"""The `flock.*` methods: joining a flock, running a task with it, and messaging its members.

A flock is a group of robots that cooperate through an MQTT broker. A run is one attempt at a task.
Members may also run quackd, which is third-party flocking software.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from protocols.base_models import Empty, Maybe, NoParams, Params, Result
from protocols.behaviour import Name
from protocols.flock_membership_record import Membership
from protocols.flock_messages import MAX_MEMBERS, Label, Phase, Text
from protocols.flock_messages import Outcome as Outcome
from protocols.method import Effect, Event, Lane, Method
from protocols.services import FLOCKD
from protocols.via_and_priority import Via

Member = Annotated[Label, Field(min_length=1)]


class MemberStatus(Result):
    """A member whose presence message arrived in the last few seconds. It may be this robot."""

    name: str
    nodes: int
    """How many robots are using this name. More than one is a conflict."""
    in_run: bool
    unfit: Maybe[str] = None
    """Why the member cannot take orders at the moment."""


class Status(Result):
    flock: Maybe[str] = None
    """`flock`, `name` and `broker` are absent until the robot joins a flock."""
    name: Maybe[str] = None
    broker: Maybe[str] = None
    connected: bool = False
    settled: bool = False
    """Connected for long enough to have received every member's presence message."""
    problem: Maybe[str] = None
    warning: Maybe[str] = None
    """Present while the robot has left a flock, but that is not saved."""
    duty: Maybe[str] = None
    """What this robot is doing in a run."""
    members: tuple[MemberStatus, ...] = ()
    counts: dict[str, int] = Field(default_factory=dict)
    announced: Maybe[str] = None
    announce_problem: Maybe[str] = None
    host_name: Maybe[str] = None
    """The `.local` name that the robot answers to."""


class Start(Params):
    task: Literal["kick", "behaviour"] = "kick"
    behaviour: Name | None = None
    """For the `behaviour` task: its name. It needs the `flock` permission on each member."""
    members: Annotated[tuple[Member, ...], Field(max_length=MAX_MEMBERS)] = ()
    """By default, every member that reports its presence. Those that run quackd must be named."""
    spotter: bool = False
    """Have a second member judge the kick."""
    timeout_s: Annotated[float, Field(gt=0, le=600)] = 90

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        if (self.task == "behaviour") != (self.behaviour is not None):
            raise ValueError("the behaviour task needs a behaviour's name, and a kick takes none")
        if self.spotter and self.task != "kick":
            raise ValueError("only a kick has a spotter")
        return self


class Step(Result):
    t: float
    kind: str
    text: str


class Trail(Result):
    """One robot's path by its own odometry, in metres from where the ball was first seen."""

    name: str
    path: tuple[tuple[float, float], ...]
    yaw: float


class MemberResult(Result):
    """A member's latest report in a run of the `behaviour` task."""

    name: str
    index: int
    phase: Maybe[Phase] = None
    """Absent if it has said nothing."""
    detail: Maybe[str] = None
    result: Maybe[JsonValue] = None


class Run(Result):
    task_id: str
    members: tuple[str, ...]
    t: float
    steps: tuple[Step, ...]
    outcome: Maybe[Outcome] = None
    """Absent until the run is over."""
    reason: Maybe[str] = None
    kicker: Maybe[str] = None
    moved_m: Maybe[float] = None
    trails: tuple[Trail, ...] = ()
    """`trails` and `ball` are empty until the run is over."""
    ball: tuple[tuple[float, float], ...] = ()
    coordinator: Maybe[str] = None
    """The robot that coordinates it now. Only that robot has its steps."""
    results: Maybe[tuple[MemberResult, ...]] = None


class ProgressParams(Params):
    skip: Annotated[int, Field(ge=0)] = 0
    """How many steps to leave out, because the caller already has them."""
    latest: bool = False
    """Prefer a newer run in which this robot is only a member."""


class Say(Params):
    text: Text
    to: Member | None = None
    """The recipient's name. By default, every member."""


class TalkMessage(Result):
    sender: str
    to: str | None
    text: str
    at: float
    """When the message arrived, in Unix time."""


class Talks(Result):
    messages: tuple[TalkMessage, ...]


class Description(Result):
    manifest: dict[str, JsonValue]
    """The robot's abilities, in quackd's manifest format."""


_ANY = Via.NETWORK | Via.MQTT

# fmt: off
STATUS = Method("flock.status", NoParams, Status, "The flock, its broker and its members.",
                service=FLOCKD, via=_ANY, ours=True)
JOIN = Method("flock.join", Membership, Status, "Join a flock, which may then move this robot.",
              service=FLOCKD, effect=Effect.CHANGES, ours=True)
LEAVE = Method("flock.leave", NoParams, Status, "Leave the flock, and forget its credentials.",
               service=FLOCKD, effect=Effect.CHANGES, never_stale=True, ours=True)
RUN = Method("flock.run", Start, Run, "Start a task, with this robot as its coordinator.",
             service=FLOCKD, effect=Effect.ACTS, via=_ANY, params_optional=True, ours=True)
PROGRESS = Method("flock.progress", ProgressParams, Run,
                  "The last run that this robot coordinated, or else took part in.",
                  service=FLOCKD, via=_ANY, params_optional=True, ours=True)
CANCEL = Method("flock.cancel", NoParams, Empty,
                "Take this robot out of the run, and end a run that it began or coordinates.",
                service=FLOCKD, effect=Effect.STOPS, via=_ANY, never_stale=True, ours=True)
TALK = Method("flock.talk", Say, TalkMessage, "Send a text message (a TALK) to the flock.",
              service=FLOCKD, effect=Effect.ACTS, via=_ANY, ours=True)
TALKS = Method("flock.talks", NoParams, Talks, "The last 100 TALKs to this robot or to everyone.",
               service=FLOCKD, via=Via.NETWORK, ours=True)
HEARD = Event("flock.heard", TalkMessage, "A TALK to this robot or to everyone.", ours=True)
LISTEN = Method("flock.listen", NoParams, Empty, "Stream `flock.heard`.",
                service=FLOCKD, via=Via.NETWORK, lane=Lane.STREAM, streams=HEARD, ours=True)
MANIFEST = Method("flock.manifest", NoParams, Description,
                  "The manifest whose digest the robot announces on the LAN.",
                  service=FLOCKD, via=_ANY, ours=True)
# fmt: on

# Aliases, kept for users' scripts that import these names.
Fellow = MemberStatus
Said = TalkMessage
Since = ProgressParams
