"""How configd, which runs the behaviours, tells robotd which of them may move the robot."""

from typing import Annotated, Literal

from pydantic import Field

from protocols.base_models import Maybe, Params, Result
from protocols.method import Effect, Method
from protocols.services import ROBOTD
from protocols.state import LastStop

RENEW_S = 0.5
LASTS_S = 5.0


class Permit(Params):
    names: Annotated[tuple[str, ...], Field(max_length=32)]
    stop_ns: int | None = None
    """The `t_ns` of the last stop that configd has acted on. A later stop voids the permit."""


class Conditions(Result):
    stop: Maybe[LastStop] = None
    """A person's latest stop, halt or relax since the robot booted."""
    free: bool
    """The robot is enabled and not halted, and nobody is driving it."""


class StopRecord(Result):
    """`run/robotd/stopped_by_person.json`."""

    format_version: Literal[1] = 1
    stop: LastStop


# fmt: off
PERMIT = Method("robot.permitBehaviours", Permit, Conditions,
                "For configd: let these behaviours move the robot for the next 5 s.",
                service=ROBOTD, effect=Effect.ACTS, latest_wins=True, ours=True)
# fmt: on
