"""What a recording is made of: each input to the controller, in order, and what came of it.

These classes are the file's schemas. Times are seconds on the robot's monotonic clock.
"""

from dataclasses import dataclass
from typing import Any, Self

from actors.robot.arbiter import BodyPart
from actors.robot.controller import Controller, StopSequence
from actors.robot.depth_guard import Clearance
from actors.robot.hardware import BusSample, BusStatus, Drive
from actors.robot.policy.command import PolicyCommand
from actors.runtime.rpc_messages import Caller
from protocols.models import Vector


@dataclass(frozen=True)
class Decision:
    """What one tick decided. A cause comes before its effects, which is the order of comparison."""

    holder: int | None
    """The connection that has the legs."""
    fallen: bool
    activity: str
    limits: tuple[str, ...]
    requested: Vector
    command: PolicyCommand
    drive: Drive | None
    position: Vector
    yaw: float

    @classmethod
    def of(cls, controller: Controller, drive: Drive | None, now: float) -> Self:
        holder = controller.authority.holder(BodyPart.LEGS, now)
        return cls(
            holder.connection if holder else None,
            bool(controller.posture.falls.fallen),
            controller.posture.label,
            tuple(sorted(limit.value for limit in controller.limits)),
            controller.steering.requested,
            controller.steering.command,
            drive,
            controller.odometer.position,
            controller.odometer.yaw,
        )


@dataclass(frozen=True)
class Tick:
    at: float
    number: int
    sample: BusSample | None
    """Null for a read that was lost."""
    decision: Decision | None
    """Null if the control logic raised."""


@dataclass(frozen=True)
class Intent:
    at: float
    entered_at: float
    method: str
    params: dict[str, Any]
    caller: Caller
    refusal: str | None


@dataclass(frozen=True)
class Sensed:
    """The slow facts have changed, as of the next tick."""

    at: float
    condition: BusStatus

    def apply(self, controller: Controller) -> None:
        controller.condition = self.condition


@dataclass(frozen=True)
class Guarded:
    at: float
    clearance: Clearance

    def apply(self, controller: Controller) -> None:
        controller.clearance = self.clearance


@dataclass(frozen=True)
class Left:
    at: float
    caller: Caller | None
    """Null for every caller at once."""

    def apply(self, controller: Controller) -> None:
        if self.caller:
            controller.authority.release(self.caller, self.at)
        else:
            controller.authority.release_all(self.at)


@dataclass(frozen=True)
class Stopping:
    at: float

    def apply(self, controller: Controller) -> None:
        controller.end(StopSequence.SERVICE_STOP, self.at)


Change = Sensed | Guarded | Left | Stopping
Entry = Tick | Intent | Change
