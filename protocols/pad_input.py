"""`pad.input`: a read-only stream of the active gamepad's raw evdev events."""

from typing import Literal

from protocols.base_models import Maybe, NoParams, Result
from protocols.method import Event, Lane, Method
from protocols.services import ON_DEMAND_START_S, PADD
from protocols.via_and_priority import Via


class Axis(Result):
    code: int
    name: str
    min: int
    max: int
    flat: int = 0
    fuzz: int = 0
    value: int = 0


class Button(Result):
    code: int
    name: str
    pressed: bool = False


class Device(Result):
    name: str
    node: str
    unique: Maybe[str] = None
    bus: int
    vendor: int
    product: int
    axes: tuple[Axis, ...]
    buttons: tuple[Button, ...]


class Input(Result):
    """One evdev event."""

    kind: int
    code: int
    value: int
    name: str


class Report(Result):
    """An `attached` report has `device`, a `detached` one has `why`, and a `frame` has the rest."""

    report: Literal["attached", "frame", "detached"]
    device: Maybe[Device] = None
    why: Maybe[str] = None
    seq: Maybe[int] = None
    at_us: Maybe[int] = None
    """Microseconds since the Unix epoch."""
    since_us: Maybe[int] = None
    events: Maybe[tuple[Input, ...]] = None
    after_drop: Maybe[bool] = None
    """True if events were lost. `events` then holds the state of every axis and button."""


class InputSubscribed(Result):
    accepted: bool
    reason: Maybe[str] = None


# fmt: off
REPORT = Event("pad.report", Report, "A pad was attached, was detached, or sent input.")
INPUT = Method("pad.input", NoParams, InputSubscribed,
               "Stream `pad.report`. Accepted even with no pad.",
               service=PADD, via=Via.NETWORK, lane=Lane.STREAM, streams=REPORT,
               timeout_s=ON_DEMAND_START_S)
# fmt: on

# An alias, kept so that scripts which import this name still work.
Tapped = InputSubscribed
