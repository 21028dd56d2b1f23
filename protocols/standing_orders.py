"""The files in `run/robotd` that keep stops, halts, relaxes and shutdowns until the next reboot."""

from dataclasses import dataclass
from typing import Literal

from protocols.base_models import Result
from protocols.session import Peer


@dataclass(frozen=True)
class Stop:
    by: Peer
    at: float


@dataclass
class StandingOrders:
    """What the robot has been told, and keeps working to satisfy."""

    halted_by: Peer | None = None
    """Ends with `robot.resume`."""
    relax: bool = False
    """Ends when every servo has reported that its torque is off, or with an init or an enable."""
    power_off: bool = False
    """Ends with the power, or with `robot.resume` once the robot has sat down."""
    last_stop: Stop | None = None
    """The latest of all four kinds of order."""


class OrdersFile(Result):
    """`orders.json`, which the control actor writes."""

    format_version: Literal[1] = 1
    orders: StandingOrders
    halt_latch_is_current: bool
    """False while the halt latch on disk lacks the latest halt or resume."""


class UnconfirmedOrder(Result):
    method: Literal["robot.stop", "robot.halt", "robot.relax", "robot.shutdown"]
    by: Peer
    at: float


class UnconfirmedFile(Result):
    """`unconfirmed.json`: what the socket actor has taken, and the control actor not answered."""

    format_version: Literal[1] = 1
    orders: tuple[UnconfirmedOrder, ...]
