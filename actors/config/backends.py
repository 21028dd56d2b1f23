"""What configd knows of the network, the radio and the machine, whatever is behind them.

Any call may raise BackendError. None blocks the event loop.
"""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from protocols.errors import Code, RpcError
from protocols.net import JoinFailure, NetStatus, Security
from protocols.pad import PairFailure
from protocols.system import UnitState


class BackendError(RpcError):
    """What is behind a backend is absent or silent, or has refused."""

    @classmethod
    def because(cls, message: str) -> "BackendError":
        return cls(Code.INTERNAL, message)


class JoinError(Exception):
    def __init__(self, reason: JoinFailure, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class PairError(Exception):
    def __init__(self, reason: PairFailure, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True)
class AccessPoint:
    handle: str
    ssid: bytes
    signal: int
    security: Security


@dataclass(frozen=True)
class Profile:
    """A network that the backend can join by itself. Only the backend knows its secret."""

    handle: str
    ssid: bytes
    active: bool = False


class WifiBackend(Protocol):
    async def status(self) -> NetStatus: ...

    async def scan(self, probe: bytes | None = None) -> None:
        """Refresh the access points. One that hides its name answers a probe for that name."""

    async def access_points(self) -> list[AccessPoint]: ...

    async def profiles(self) -> list[Profile]:
        """The most recently used comes first."""

    async def join(
        self, point: AccessPoint, psk: str | None, *, hidden: bool, like: Profile | None
    ) -> None:
        """Join, with `like`'s addressing, and only then save a new profile.

        If it raises JoinError or is cancelled, nothing of the attempt is left.
        """

    async def activate(self, profile: Profile) -> None:
        """Join a saved network, or raise JoinError. Cancelling it only ends the wait."""

    async def delete(self, profile: Profile) -> None: ...


@dataclass(frozen=True)
class BluetoothDevice:
    mac: str
    name: str
    gamepad: bool = False
    """It says that it is one."""
    in_range: bool = False
    """The search in progress has heard it."""
    paired: bool = False
    trusted: bool = False
    connected: bool = False


class BluetoothBackend(Protocol):
    async def devices(self) -> list[BluetoothDevice]: ...

    def searching(self) -> AbstractAsyncContextManager[None]:
        """Listen for devices in pairing mode."""

    async def bond(self, mac: str) -> BluetoothDevice:
        """Pair, trust and connect, or raise PairError."""

    async def remove(self, mac: str) -> None:
        """Disconnect, and drop the bond."""


class Power(StrEnum):
    REBOOT = "reboot"
    OFF = "power-off"


class HostBackend(Protocol):
    @property
    def simulated(self) -> bool: ...

    def serial(self) -> str | None: ...

    def uptime_s(self) -> float: ...

    async def states(self, daemons: Sequence[str]) -> dict[str, UnitState]: ...

    async def log(self, unit: str, lines: int, boot: int) -> list[str]:
        """The last lines, oldest first."""

    async def check_power(self, action: Power) -> None:
        """Raise now if `power` would be refused."""

    async def power(self, action: Power) -> None: ...
