"""The `net.*` methods: wifi status, scanning, joining and forgetting."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from protocols.base_models import Maybe, NoParams, Params, Result
from protocols.method import Effect, Lane, Method
from protocols.services import CONFIGD
from protocols.via_and_priority import Via

MAX_SSID_BYTES = 32
MAX_NETWORKS = 100
JOIN_TIMEOUT_S = 45.0


def ssid_text(ssid: bytes) -> str:
    r"""An SSID as the API spells it: decoded as UTF-8, with `\xNN` for each invalid byte."""
    return ssid.decode(errors="backslashreplace")


def _check_ssid_length(ssid: str) -> str:
    # Each `\xNN` is four characters that stand for one byte.
    if len(ssid.encode()) - 3 * ssid.count("\\x") > MAX_SSID_BYTES:
        raise ValueError(f"a network's name is at most {MAX_SSID_BYTES} bytes")
    return ssid


Ssid = Annotated[str, Field(min_length=1), AfterValidator(_check_ssid_length)]


class LinkState(StrEnum):
    CONNECTED = "connected"
    CONNECTING = "connecting"
    DISCONNECTED = "disconnected"
    UNAVAILABLE = "unavailable"


class Security(StrEnum):
    OPEN = "open"
    WEP = "wep"
    WPA_PSK = "wpa_psk"
    WPA3_SAE = "wpa3_sae"
    ENTERPRISE = "enterprise"


class JoinFailure(StrEnum):
    BAD_KEY = "bad_key"
    NOT_FOUND = "not_found"
    TIMEOUT = "timeout"
    UNSUPPORTED = "unsupported"
    OTHER = "other"


class NetStatus(Result):
    state: LinkState
    ssid: str | None = None
    signal: int | None = None
    """Signal strength, from 0 to 100."""
    ip4: str | None = None
    ip6: str | None = None
    mac: str | None = None
    iface: str | None = None
    reason: Maybe[str] = None
    """Why wifi is unavailable. Not in the original Microduck API."""


class Network(Result):
    ssid: str
    signal: int
    security: Security
    saved: bool


class Networks(Result):
    networks: tuple[Network, ...]


class Connect(Params):
    ssid: Ssid
    psk: Annotated[str | None, Field(max_length=256, repr=False)] = None
    """Without a password, the network must be open or already saved."""


class Joined(Result):
    outcome: Literal["connected"] = "connected"
    ssid: str
    ip4: str | None = None


class NotJoined(Result):
    outcome: Literal["failed"] = "failed"
    reason: JoinFailure
    detail: str | None = None


JoinOutcome = Joined | NotJoined


class Forget(Params):
    ssid: Ssid


class Removed(Result):
    removed: bool
    warning: Maybe[str] = None
    """Present if the removal could not be saved. Not in the original Microduck API."""


_REMOTE = Via.BLE | Via.NETWORK

# fmt: off
STATUS = Method("net.status", NoParams, NetStatus, "The wifi link and its addresses.",
                service=CONFIGD, via=_REMOTE)
SCAN = Method("net.scan", NoParams, Networks, "The networks in range, strongest first.",
              service=CONFIGD, via=_REMOTE, lane=Lane.SLOW, timeout_s=30.0)
CONNECT: Method[Connect, JoinOutcome] = Method(
    "net.connect", Connect, JoinOutcome,  # type: ignore[arg-type]
    "Join a network and save it. After a failure the robot returns to the one it was on.",
    service=CONFIGD, effect=Effect.CHANGES, via=Via.BLE, lane=Lane.OPERATION,
    timeout_s=JOIN_TIMEOUT_S + 15)
FORGET = Method("net.forget", Forget, Removed, "Delete a saved network, and disconnect.",
                service=CONFIGD, effect=Effect.CHANGES, via=Via.BLE, timeout_s=10.0)
# fmt: on
