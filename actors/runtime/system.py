"""How a service is described, as data. Classes are dotted strings, so a row imports nothing."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from protocols.services import Layout, Service
from protocols.session import Peer

SOCKET_ROLE = "socket"


def resolve(dotted: str) -> Any:
    """The class or function of this name. An error inside its module is raised as it is."""
    module, _, name = dotted.rpartition(".")
    return getattr(import_module(module), name)


@dataclass(frozen=True)
class Worker:
    role: str
    actor: str
    on_demand: bool = False
    """Started by `Actor.hire` for one job. It may block, so it is not pinged, nor restarted."""
    warm: bool = False
    """The launcher loads its `late_imports`, so that a successor need not."""


@dataclass(frozen=True)
class System:
    name: str
    summary: str
    settings: str
    """A function from a Layout to the service's DaemonSettings. It may raise DocumentError."""
    workers: tuple[Worker, ...]
    """Started together, and stopped one at a time from the last."""
    service: Service | None = None
    desk: str | None = None
    """A Desk to host in the socket actor."""
    peer: Peer | None = None
    """Who its workers' calls come from, whichever account it runs as."""
    ping_s: float = 2.0
    max_missed_pings: int = 8
    """How many pings in a row a worker may leave unanswered before it is killed."""
    stop_s: float = 3.0
    """How long each worker has to stop."""


@dataclass(frozen=True)
class Launch:
    """One run of a system."""

    system: System
    layout: Layout
    settings: object
    socket_override: Path | None = None
    started_at: float = 0.0

    def socket(self, service: Service) -> Path:
        if service == self.system.service and self.socket_override:
            return self.socket_override
        return self.layout.socket(service)
