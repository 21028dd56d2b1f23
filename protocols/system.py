"""The `system.*` methods: the robot's name, PIN, services, logs, phones and power."""

import unicodedata
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, Field

from protocols import services
from protocols.base_models import Maybe, NoParams, Params, Result
from protocols.method import Effect, Method
from protocols.net import Removed
from protocols.services import CONFIGD
from protocols.session import Identity
from protocols.via_and_priority import Via

DAEMONS = tuple(services.SERVICES)
LOG_UNITS = (*DAEMONS, "bluetooth", "NetworkManager")
MAX_LOG_LINES = 500
MAX_LOG_BYTES = 48 * 1024
MAX_NAME_LENGTH = 24
WELL_KNOWN_PIN = "000000"
"""The PIN that clients try when the user gives none."""

# Removed from a name: control characters, line breaks, characters that reorder text, and the BOM.
_UNPRINTABLE = ("Cc", "Zl", "Zp")
_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufeff")


def tidy_name(name: str) -> str:
    """Remove unprintable characters from a robot's name, then normalise and shorten it."""
    kept = "".join(
        c for c in name if unicodedata.category(c) not in _UNPRINTABLE and c not in _REORDERING
    )
    tidy = unicodedata.normalize("NFC", kept).strip()[:MAX_NAME_LENGTH].rstrip()
    if all(unicodedata.category(c) in ("Cf", "Zs") for c in tidy):
        raise ValueError("a name needs at least one visible character")
    return tidy


def _six_digits(pin: str) -> str:
    if not (len(pin) == 6 and pin.isascii() and pin.isdigit()):
        raise ValueError("a PIN is six digits, 0 to 9")
    return pin


def _bluetooth_address(mac: str) -> str:
    octets = mac.strip().upper().replace("-", ":").split(":")
    if len(octets) != 6 or not all(len(o) == 2 and not o.strip("0123456789ABCDEF") for o in octets):
        raise ValueError("a Bluetooth address looks like AA:BB:CC:DD:EE:FF")
    return ":".join(octets)


def _log_unit(unit: str) -> str:
    name = unit.removesuffix(".service")
    if name not in LOG_UNITS:
        raise ValueError(f"logs are served for {', '.join(LOG_UNITS)}")
    return name


RobotName = Annotated[str, AfterValidator(tidy_name)]
Pin = Annotated[str, AfterValidator(_six_digits)]
Mac = Annotated[str, AfterValidator(_bluetooth_address)]


class Info(Result):
    name: str
    serial: str | None = None
    uptime_seconds: int
    simulated: Maybe[bool] = None
    warnings: Maybe[tuple[str, ...]] = None
    """What is wrong with the stored settings. Not in the original Microduck API."""


class UnitState(StrEnum):
    ACTIVE = "active"
    RESTARTING = "restarting"
    FAILED = "failed"
    INACTIVE = "inactive"
    ABSENT = "absent"
    UNKNOWN = "unknown"


class Unit(Result):
    unit: str
    state: UnitState
    identity: Maybe[Identity] = None
    idle: Maybe[bool] = None
    """The service is `active`, but has no process until it is needed. Not in the original API."""


class LogQuery(Params):
    unit: Annotated[str, AfterValidator(_log_unit)]
    lines: Annotated[int, Field(ge=0)] = 40
    """Asking for more than 500 returns at most 500, with `truncated` set if any were cut."""
    boot: Annotated[int, Field(ge=-1000, le=0)] = 0
    """0 is this boot, -1 the one before."""


class Logs(Result):
    unit: str
    lines: tuple[str, ...]
    truncated: bool


class SetName(Params):
    name: RobotName


class Named(Result):
    name: str


class Countdown(Result):
    in_seconds: int


class SetPin(Params):
    pin: Annotated[Pin, Field(repr=False)]


class PairingPin(Result):
    pin: Annotated[str, Field(repr=False)]
    is_default: bool
    """True if the PIN is 000000, which any client can guess."""


class Phone(Result):
    mac: str
    name: str
    connected: bool


class Phones(Result):
    phones: tuple[Phone, ...]


class Device(Params):
    mac: Mac


_REMOTE = Via.BLE | Via.NETWORK
_CHANGES = Effect.CHANGES

# fmt: off
INFO = Method("system.info", NoParams, Info, "The robot's name, serial number and uptime.",
              service=CONFIGD, via=_REMOTE)
SERVICES = Method("system.services", NoParams, list[Unit], "Each daemon's state and build.",
                  service=CONFIGD, via=_REMOTE)
LOGS = Method("system.logs", LogQuery, Logs,
              "The end of a service's log, oldest first: at most 500 lines and 48 KiB.",
              service=CONFIGD, via=_REMOTE, timeout_s=15.0)
SET_NAME = Method("system.setName", SetName, Named, "Rename the robot, in up to 24 characters.",
                  service=CONFIGD, effect=_CHANGES, via=_REMOTE)
REBOOT = Method("system.reboot", NoParams, Countdown, "Reboot, 3 s after answering.",
                service=CONFIGD, effect=_CHANGES, via=_REMOTE)
POWER_OFF = Method("system.powerOff", NoParams, Countdown,
                   "Power the board off. `robot.shutdown` sits down first, then calls this.",
                   service=CONFIGD, effect=_CHANGES, ours=True)
PAIRING_PIN = Method("system.pairingPin", NoParams, PairingPin, "The PIN that a phone must give.",
                     service=CONFIGD, effect=Effect.REVEALS)
SET_PAIRING_PIN = Method("system.setPairingPin", SetPin, PairingPin, "Change the PIN: six digits.",
                         service=CONFIGD, effect=_CHANGES)
PHONES = Method("system.phones", NoParams, Phones, "Every bonded device that is not a gamepad.",
                service=CONFIGD, ours=True)
REVOKE_PHONE = Method("system.revokePhone", Device, Removed, "Unpair and disconnect a phone.",
                      service=CONFIGD, effect=_CHANGES, timeout_s=10.0, ours=True)
# fmt: on
