"""The `robot.state` event, and `robot.subscribe`, which streams it."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field

from protocols.base_models import Maybe, NoParams, Params, Quaternion, Result, Vector
from protocols.method import Event, Lane, Method
from protocols.services import ROBOTD
from protocols.session import Peer
from protocols.via_and_priority import Priority, Via

HEAD_JOINTS = slice(5, 9)
"""The head's part of `State.joints`."""
HEAD_HOME_RAD = (0.3491, 0.3491, 0.0, 0.0)
"""The angles of those joints that `State.head` is measured from."""


class Limit(StrEnum):
    """Why the robot is doing less than it was asked."""

    DEADMAN = "deadman"
    JOINT_RANGE = "joint_range"
    NOT_FINITE = "not_finite"
    SPEED = "speed"
    THERMAL = "thermal"
    BATTERY = "battery"
    LIMP_FALL = "limp_fall"
    SHUTDOWN = "shutdown"
    HALT = "halt"
    HARDWARE = "hardware"
    DEPTH = "depth"
    DEAD_BAND = "dead_band"
    """The twist, or what the other limits leave of it, is too slow for the gait to act on."""


class Driver(Result):
    """A caller that has control of the legs or the head, or that halted the robot."""

    rank: Priority
    name: str
    behaviour: Maybe[str] = None
    """Present for an owner's program. Its `rank` reads `flock`, but it is below the flock."""

    @classmethod
    def of(cls, peer: Peer | None) -> Self | None:
        return cls(rank=peer.rank, name=peer.name, behaviour=peer.behaviour) if peer else None

    def __str__(self) -> str:
        return self.name if self.behaviour else f"{self.name} [{self.rank}]"


class LastStop(Result):
    """The latest stop, halt, relax or shutdown since the robot booted."""

    by: Driver
    t_ns: int


class GoalEnd(StrEnum):
    """Why a goal ended. A goal may also end with a `Refusal`, such as `stopped` or `fallen`."""

    REACHED = "reached"
    BLOCKED = "blocked"
    """The robot made no progress for 3 s, at the speed that the limits allow."""
    LOST_TARGET = "lost_target"
    TAKEN_OVER = "taken_over"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    """Its own caller sent a twist, a skill or another goal."""
    DEADMAN = "deadman"
    """Its caller stopped sending `robot.keepGoal`, or disconnected."""


Foot = Literal["left", "right"]


class GoalStatus(Result):
    id: int
    kind: str
    """`go_to`, `turn` or `approach`."""
    cause: Maybe[str] = None
    """A `GoalEnd` or a `Refusal`. It is absent while the goal runs."""
    reason: Maybe[str] = None
    by: Maybe[Driver] = None
    """Who took over from the goal, or stopped it."""
    remaining_m: Maybe[float] = None
    """Absent while an approach does not know where the ball is."""
    remaining_rad: Maybe[float] = None
    """To the left. Absent if the goal has no heading."""
    foot: Maybe[Foot] = None
    """The foot that an approach puts at the ball."""


class Motion(Result):
    """Twists as `[vx, vy, vyaw]`. `requested` is exactly what was sent."""

    requested: Vector
    applied: Vector
    limited_by: Annotated[tuple[str, ...], Field(exclude_if=lambda limits: not limits)] = ()
    source: Maybe[str] = None
    """The `client` that the twist's sender gave in `hello`."""


class Safety(Result):
    fallen: bool
    limp: bool
    gravity: Vector
    gain: int | None = None
    picked_up: bool = False


class Loop(Result):
    hz: float
    missed: int


class Odometry(Result):
    position: Vector
    yaw: float


class Imu(Result):
    gyro: Vector
    quat: Quaternion


class Frame(Result):
    pos: Vector
    quat: Quaternion


class Frames(Result):
    """Sensor poses in the trunk frame.

    The camera looks along its +z, with +x right. The depth sensor looks along its +x, with +y left.
    """

    camera: Frame
    tof: Frame


class State(Result):
    t: float
    t_ns: int
    move: Motion
    head: tuple[float, float, float, float]
    policy: str
    safety: Safety
    loop: Loop
    joints: tuple[float, ...]
    targets: tuple[float, ...]
    velocities: Maybe[tuple[float, ...]] = None
    currents_ma: Maybe[tuple[float, ...]] = None
    odom: Odometry
    imu: Maybe[Imu] = None
    frames: Maybe[Frames] = None
    skeleton: Maybe[tuple[Frame, ...]] = None
    holder: Maybe[Driver] = None
    head_holder: Maybe[Driver] = None
    halted_by: Maybe[Driver] = None
    last_stop: Maybe[LastStop] = None
    goal: Maybe[GoalStatus] = None
    """The goal that is running, or else the last one."""
    busy: Maybe[bool] = None
    """True while a skill or a ramp is under way."""


class Link(Result):
    name: str
    parent: Maybe[int] = None
    """An index into the same list. It is absent for a link that is joined to the trunk."""


class RobotModel(Result):
    """The geometry that never changes."""

    asset: str
    trunk_height_m: float
    """Above the floor, in the home pose."""
    joint_names: tuple[str, ...]
    head_joints: tuple[str, ...]
    tof_beams: tuple[Vector, ...]
    """The direction of each depth zone, row by row, in the axes of `frames.tof`."""
    tof_fov_deg: float
    frames_at_zero: Frames
    skeleton: tuple[Link, ...]
    """In the order of `skeleton` in `robot.state`."""


class Subscribe(Params):
    hz: Annotated[int, Field(ge=0, lt=2**32)] | None = None


class Subscribed(Result):
    """The loaded policies' file names."""

    # Do not add another string field. Existing clients would assume that the new field's name is
    # the name of a skill that the robot can run.
    accepted: bool
    walk: Maybe[str] = None
    stand: Maybe[str] = None
    sitstand: Maybe[str] = None
    ground_pick: Maybe[str] = None
    unavailable: Maybe[str] = None
    skills: Maybe[tuple[str, ...]] = None


# fmt: off
STATE = Event("robot.state", State, "The robot at one tick.", perishable=True)
SUBSCRIBE = Method("robot.subscribe", Subscribe, Subscribed,
                   "Stream `robot.state` at `hz`, or at every tick. A repeat changes the rate.",
                   service=ROBOTD, via=Via.NETWORK, lane=Lane.STREAM, streams=STATE)
MODEL = Method("robot.model", NoParams, RobotModel, "The robot's joints, links and sensors.",
               service=ROBOTD, via=Via.BLE | Via.NETWORK)
# fmt: on

# An alias that is part of the public API, so users' scripts may import it.
Rank = Priority
