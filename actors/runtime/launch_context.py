"""The start-up context that every actor of a service gets: its settings, paths and start time."""

from dataclasses import dataclass
from pathlib import Path

from actors.runtime.socket_activation import inherited_listener
from protocols.services import Layout, Service
from protocols.session import Peer

IDLE_VARIABLE = "DUCK_IDLE_S"
DEFAULT_IDLE_S = 60.0


@dataclass(frozen=True)
class Launch:
    service: Service
    layout: Layout
    settings: object
    socket_override: Path | None = None
    started_at: float = 0.0
    idle_s: float = DEFAULT_IDLE_S
    """How long an on-demand service, or a subscription to one, is kept after its last use."""

    def socket(self, service: Service) -> Path:
        if service == self.service and self.socket_override:
            return self.socket_override
        return self.layout.socket(service)

    @property
    def is_socket_activated(self) -> bool:
        """Whether systemd holds this service's socket, and will start the service for a caller."""
        listener = inherited_listener(self.socket(self.service))
        if listener:
            listener.close()
        return listener is not None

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
