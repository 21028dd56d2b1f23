"""What the engine needs of the machine around it, besides its disk."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from protocols.method import Method, R
from protocols.models import NoParams
from protocols.update import Progress

RESTART_DELAY_S = 5


class UnitError(Exception):
    """A unit did not do as it was told."""


class ServiceManager(Protocol):
    """A backend is made from a Layout, and named by `service_manager` in the settings."""

    def restart(self, unit: str) -> bool:
        """Return once the unit is up again. False if this board has no such unit."""

    def signal(self, unit: str, signal: str) -> bool: ...

    def restart_later(self, units: Sequence[str]) -> None:
        """Restart them in RESTART_DELAY_S, from outside this process."""

    def cancel_later(self) -> None:
        """Call off a `restart_later` that has not happened yet."""


class RobotdQueries(Protocol):
    def ask(self, method: Method[NoParams, R]) -> R | None:
        """None if robotd cannot answer. Raises RpcError if its answer makes no sense."""


@dataclass(frozen=True)
class Environment:
    robot: RobotdQueries
    services: ServiceManager
    on_progress: Callable[[Progress], None] = lambda progress: None
    token: str | None = field(default=None, repr=False)
    """For GitHub."""
    wall_clock: Callable[[], float] = time.time
    clock: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep
