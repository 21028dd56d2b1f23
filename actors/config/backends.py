"""The interfaces of configd's wifi, Bluetooth and host backends.

`actors.config.linux` implements them for a real board, and `ducksim.board` for the simulator.
Any method may raise BackendError.
"""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from protocols.behaviour import Fail
from protocols.errors import Code, RpcError
from protocols.net import JoinFailure, NetStatus, Security
from protocols.pad import PairFailure
from protocols.system import UnitState


class BackendError(RpcError):
    """The system service that a backend uses is not running, timed out or refused a call."""

    @classmethod
    def because(cls, message: str) -> "BackendError":
        return cls(Code.INTERNAL, message)


NO_ADDRESS = "the network gave the robot no address: check its DHCP server"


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
    """The backend's own identifier, such as a D-Bus object path."""
    ssid: bytes
    signal: int
    security: Security


@dataclass(frozen=True)
class Profile:
    """A saved network. Only the backend knows its password."""

    handle: str
    ssid: bytes
    active: bool = False
    hidden: bool = False
    automatic: bool = True
    """False if the owner has told the network service not to join it by itself."""


class WifiBackend(Protocol):
    awaiting_address: bool
    """The network has accepted the latest `join` or `activate`, and has given no address yet."""

    async def status(self) -> NetStatus: ...

    async def scan(self, probe: bytes | None = None) -> None:
        """Refresh the list of access points. `probe` is the SSID of a hidden network to find."""

    async def access_points(self) -> list[AccessPoint]: ...

    async def profiles(self) -> list[Profile]:
        """The saved networks, most recently used first."""

    async def join(
        self, point: AccessPoint, psk: str | None, *, hidden: bool, replaces: Profile | None
    ) -> None:
        """Join, and save a new profile that copies its IP settings from `replaces`, if given.

        If the call raises JoinError or is cancelled, no new profile remains.
        """

    async def activate(self, profile: Profile) -> None:
        """Join a saved network, or raise JoinError. Cancelling does not stop the join."""

    async def delete(self, profile: Profile) -> None: ...


@dataclass(frozen=True)
class BluetoothDevice:
    mac: str
    name: str
    gamepad: bool = False
    """The device advertises itself as a gamepad."""
    in_range: bool = False
    """The discovery in progress has found the device."""
    paired: bool = False
    trusted: bool = False
    connected: bool = False


class BluetoothBackend(Protocol):
    async def devices(self) -> list[BluetoothDevice]: ...

    def discovering(self) -> AbstractAsyncContextManager[None]:
        """Discover devices that are in pairing mode, for as long as the context is open."""

    async def restart_adapter(self) -> None:
        """Let btd's advertisement end, then switch the adapter off and on. Every link drops."""

    async def repair_gamepad_links(self) -> None:
        """Reconnect gamepads that the stack fails to read, for as long as it may do that."""

    async def bond(self, mac: str) -> BluetoothDevice:
        """Pair, trust and connect, or raise PairError."""

    async def remove(self, mac: str) -> None:
        """Disconnect the device and delete its bond."""


class Power(StrEnum):
    REBOOT = "reboot"
    OFF = "power-off"


class HostBackend(Protocol):
    simulated: bool

    def serial(self) -> str | None: ...

    def uptime_s(self) -> float: ...

    async def states(self, daemons: Sequence[str]) -> dict[str, UnitState]: ...

    async def log(self, unit: str, lines: int, boot: int) -> list[str]:
        """The last lines of a systemd unit's log, oldest first.

        `boot` is 0 for the current boot, -1 for the previous one, and so on.
        """

    async def check_power(self, action: Power) -> None:
        """Raise BackendError if `power(action)` would be refused."""

    async def power(self, action: Power) -> None: ...

    async def run_behaviour(self, name: str, stop: asyncio.Event, *, online: bool) -> Fail | None:
        """Run a behaviour's process until it ends, or `stop` is set. None if it did not fail."""

    async def stop_behaviours(self) -> None:
        """End the processes that an earlier configd has left."""

    async def behaviour_log(self, name: str, lines: int) -> list[str]: ...

    async def erase_behaviour_state(self, name: str) -> None: ...
