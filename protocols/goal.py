"""Goals: places that robotd walks to by itself, for as long as the caller keeps asking for it."""

from typing import Annotated, Literal

from pydantic import Field

from protocols.base_models import Params
from protocols.method import Effect, Method
from protocols.robot import CommandResult
from protocols.services import ROBOTD
from protocols.state import Foot
from protocols.via_and_priority import Via

Metres = Annotated[float, Field(ge=-1000, le=1000)]
Radians = Annotated[float, Field(ge=-100, le=100)]


class GoalParams(Params):
    timeout_s: Annotated[float, Field(gt=0, le=3600)] | None = None
    """By default 30 s, plus 20 s for each metre and 3 s for each radian. An approach gets 90 s."""


class GoTo(GoalParams):
    x: Metres
    y: Metres
    yaw: Radians | None = None
    """The heading to end with. Without it, the robot does not turn on arrival."""
    frame: Literal["relative", "odom"] = "relative"
    """`relative` measures from where the robot stands, and `odom` as `robot.state` does."""


class Turn(GoalParams):
    angle: Radians
    """Positive to the left. It may be more than a full turn."""


class Approach(GoalParams):
    foot: Foot = "left"
    """The foot to prefer. The robot takes the other if the ball ends up in front of that one."""


class KeepGoal(Params):
    id: Annotated[int, Field(ge=0, lt=2**53)]


_NETWORK = Via.NETWORK
_ACTS = Effect.ACTS

# fmt: off
GO_TO = Method("robot.goTo", GoTo, CommandResult,
               "Start to walk to a point. Then repeat `robot.keepGoal`.",
               service=ROBOTD, effect=_ACTS, via=_NETWORK, starts_motion=True, walks=True,
               ours=True)
TURN = Method("robot.turn", Turn, CommandResult,
              "Start to turn on the spot. Then repeat `robot.keepGoal`.",
              service=ROBOTD, effect=_ACTS, via=_NETWORK, starts_motion=True, walks=True, ours=True)
APPROACH = Method("robot.approach", Approach, CommandResult,
                  "Start to walk until the ball is at a foot. Then repeat `robot.keepGoal`.",
                  service=ROBOTD, effect=_ACTS, via=_NETWORK, starts_motion=True, walks=True,
                  needs_consent=True, ours=True)
KEEP_GOAL = Method("robot.keepGoal", KeepGoal, CommandResult,
                   "Keep a goal running for another 500 ms, and get its status.",
                   service=ROBOTD, effect=_ACTS, via=_NETWORK, notifiable=True, latest_wins=True,
                   starts_motion=True, walks=True, ours=True)
# fmt: on
