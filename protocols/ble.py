"""The Bluetooth LE protocol: one GATT characteristic that carries JSON-RPC lines in chunks."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from protocols.base_models import Params, Result
from protocols.method import Event, Method
from protocols.services import BTD, Service  # noqa: F401 (public as robotctl.api.ble.Service)
from protocols.via_and_priority import Via

SERVICE_UUID = "6f5d2a10-3b47-4c8e-9a1f-2d7e8c4b6019"
CHARACTERISTIC_UUID = "6f5d2a11-3b47-4c8e-9a1f-2d7e8c4b6019"
MANUFACTURER_ID = 0xFFFF

MAX_REQUEST_BYTES = 8 * 1024
MAX_REPLY_BYTES = 64 * 1024
DEFAULT_MTU = 23

_ATT_HEADER_BYTES = 3
_MAX_ATTRIBUTE_BYTES = 512


def chunk_bytes(mtu: int) -> int:
    """The most bytes that one GATT notification carries at this MTU."""
    return min(max(mtu, DEFAULT_MTU) - _ATT_HEADER_BYTES, _MAX_ATTRIBUTE_BYTES)


@dataclass(frozen=True)
class Advertisement:
    name: str
    ip4: bytes = bytes(4)
    """Sent as BLE manufacturer data: the robot's IPv4 address, or zeros when it is offline."""


class Authenticate(Params):
    pin: Annotated[str, Field(repr=False)]


class Authentication(Result):
    authenticated: bool
    attempts_remaining: int


class PhoneRefused(Result):
    reason: str


# fmt: off
PHONE_REFUSED = Event("system.phoneRefused", PhoneRefused,
                      "A second phone is about to be disconnected. The first phone gets this too.",
                      ours=True)
AUTHENTICATE = Method("system.authenticate", Authenticate, Authentication,
                      "Open a Bluetooth session. A wrong PIN gives `authenticated: false`.",
                      service=BTD, via=Via.BLE)
# fmt: on
