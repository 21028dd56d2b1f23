"""The start-up context that every actor of a service gets: its settings, paths and start time."""

from dataclasses import dataclass
from pathlib import Path

from protocols.services import Layout, Service
from protocols.session import Peer


@dataclass(frozen=True)
class Launch:
    service: Service
    layout: Layout
    settings: object
    socket_override: Path | None = None
    started_at: float = 0.0

    def socket(self, service: Service) -> Path:
        if service == self.service and self.socket_override:
            return self.socket_override
        return self.layout.socket(service)

    @property
    def private_folder(self) -> Path:
        """Holds the actors' sockets. Only this service can read it, and it is removed on exit."""
        return self.layout.runtime(self.service.name) / "actors"

    @property
    def peer(self) -> Peer | None:
        """The name and priority that this service declares when it calls another service."""
        if self.service.priority and self.service.peer_name:
            return Peer(rank=self.service.priority, name=self.service.peer_name)
        return None
