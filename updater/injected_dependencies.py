"""What is passed in to the update engine, such as robotd, the service manager and the clocks."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from protocols.update import Progress
from updater.robotd_client import RobotSocket

RESTART_DELAY_S = 5


class UnitError(Exception):
    """The service manager could not restart or signal a unit."""


class UnitSettingsError(UnitError):
    """The unit's daemon loaded, but refused its settings file."""


class ServiceManager(Protocol):
    """Restarts and signals systemd units.

    The `service_manager` setting names the class to use. Its constructor must take a Layout.
    """

    def restart(self, unit: str) -> bool:
        """Restart the unit, and wait until it is up. False if this board has no such unit."""

    def signal(self, unit: str, signal: str) -> bool: ...

    def restart_later(self, units: Sequence[str]) -> None:
        """Restart the units after RESTART_DELAY_S, from outside this process."""

    def cancel_later(self) -> None:
        """Cancel a `restart_later` that has not happened yet."""


@dataclass(frozen=True)
class Environment:
    robotd: RobotSocket
    services: ServiceManager
    on_progress: Callable[[Progress], None]
    github_token: str | None = field(repr=False)
    wall_clock: Callable[[], float] = time.time
    clock: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep
