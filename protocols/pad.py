"""The `pad.status`, `pad.pair` and `pad.forget` methods, which manage Bluetooth gamepads."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from protocols.base_models import Maybe, NoParams, Params, Result
from protocols.method import Effect, Event, Lane, Method
from protocols.net import Removed
from protocols.services import CONFIGD
from protocols.system import Device, Mac, UnitState
from protocols.via_and_priority import Via

DEFAULT_SEARCH_S = 15
MAX_SEARCH_S = 120
BOND_TIMEOUT_S = 40.0
MAX_RESERVATION_S = 90.0
"""btd takes the radio back after this long, whatever configd says."""


class Pad(Result):
    mac: str
    name: str
    paired: bool
    trusted: bool
    connected: bool


class PadStatus(Result):
    pads: tuple[Pad, ...]
    driver: UnitState
    """The state of padd, the gamepad daemon."""
    unavailable: Maybe[str] = None
    """Why Bluetooth could not list the gamepads. Not in the original Microduck API."""


class Pair(Params):
    mac: Mac | None = None
    """If omitted, exactly one gamepad must be in pairing mode."""
    timeout_seconds: Annotated[int, Field(ge=0)] | None = None
    """How long to search. The default is 15, and values above 120 count as 120."""

    @property
    def search_s(self) -> int:
        given = self.timeout_seconds
        return DEFAULT_SEARCH_S if given is None else min(given, MAX_SEARCH_S)


class PairFailure(StrEnum):
    NOT_FOUND = "not_found"
    AMBIGUOUS = "ambiguous"
    TIMEOUT = "timeout"
    NO_ADAPTER = "no_adapter"
    REJECTED = "rejected"
    OTHER = "other"


class Paired(Result):
    outcome: Literal["paired"] = "paired"
    pad: Pad


class NotPaired(Result):
    outcome: Literal["failed"] = "failed"
    reason: PairFailure
    detail: str | None = None


PairOutcome = Paired | NotPaired


class RadioReservation(Result):
    reserved: bool
    """configd needs the Bluetooth adapter to itself, to bond with a gamepad."""


_REMOTE = Via.BLE | Via.NETWORK

# fmt: off
STATUS = Method("pad.status", NoParams, PadStatus, "The bonded gamepads, and padd's state.",
                service=CONFIGD, via=_REMOTE)
PAIR: Method[Pair, PairOutcome] = Method(
    "pad.pair", Pair, PairOutcome,  # type: ignore[arg-type]
    "Find a gamepad in pairing mode, bond with it and trust it.",
    service=CONFIGD, effect=Effect.CHANGES, via=Via.BLE, lane=Lane.OPERATION,
    timeout_s=MAX_SEARCH_S + MAX_RESERVATION_S, params_optional=True)
FORGET = Method("pad.forget", Device, Removed, "Unpair a gamepad.",
                service=CONFIGD, effect=Effect.CHANGES, via=_REMOTE, timeout_s=10.0)
RADIO = Event("pad.radio", RadioReservation, "Sent when the reservation changes.", ours=True)
WATCH_RADIO = Method("pad.watchRadio", NoParams, RadioReservation,
                     "For btd: whether it must stay off the radio, now and at each change.",
                     service=CONFIGD, lane=Lane.STREAM, streams=RADIO, ours=True)
# fmt: on
