"""The entries of a recording: the controller's inputs, in order, and its decisions.

Field names are part of the file format. Times are seconds on the robot's monotonic clock.
"""

from dataclasses import dataclass
from typing import Any

from actors.robot.arbiter import BY_RESTART
from actors.robot.bus_data import BusSample, BusStatus
from actors.robot.controller import Controller
from actors.robot.controller_state import Decision, StopSequence
from actors.robot.depth_guard import Clearance
from actors.robot.goals.targets import BallSighting
from actors.runtime.rpc_messages import Caller
from protocols.robot import Refusal


@dataclass(frozen=True)
class Tick:
    at: float
    number: int
    sample: BusSample | None
    """None if the bus read failed."""
    decision: Decision | None
    """None if the controller raised an exception."""


@dataclass(frozen=True)
class Command:
    at: float
    entered_at: float
    method: str
    params: dict[str, Any]
    caller: Caller
    refusal: str | None


@dataclass(frozen=True)
class BusStatusChanged:
    at: float
    condition: BusStatus


@dataclass(frozen=True)
class ClearanceChanged:
    at: float
    clearance: Clearance


@dataclass(frozen=True)
class BallSeen:
    at: float
    sighting: BallSighting


@dataclass(frozen=True)
class CallerLeft:
    at: float
    caller: Caller | None
    """None for all callers at once, when the socket actor or the control actor has restarted."""


@dataclass(frozen=True)
class StopRequested:
    at: float


@dataclass(frozen=True)
class HeldStill:
    at: float
    on: bool


Change = BusStatusChanged | ClearanceChanged | BallSeen | CallerLeft | StopRequested | HeldStill
Entry = Tick | Command | Change


def apply(change: Change, controller: Controller) -> None:
    """Apply a change. The control actor and a replay share this code, so that they agree."""
    match change:
        case BusStatusChanged(condition=status):
            controller.state.bus_status = status
        case ClearanceChanged(clearance=clearance):
            controller.state.clearance = clearance
        case BallSeen(sighting=sighting):
            controller.goals.on_sighting(sighting, change.at)
        case CallerLeft(caller=Caller() as caller):
            controller.arbiter.release(caller, change.at)
        case CallerLeft():
            controller.goals.end(Refusal.STOPPED, f"stopped by {BY_RESTART}", BY_RESTART)
            controller.arbiter.on_restart(change.at)
        case StopRequested():
            controller.begin_stop(StopSequence.SERVICE_STOP, change.at)
        case HeldStill(on=on):
            controller.state.holds_still = on
