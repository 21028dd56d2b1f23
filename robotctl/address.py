"""Where a robot is. A new scheme is a new `Address`, its `Channel`, and a case in `resolve`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from protocols.services import ROBOTD, Layout, Service
from robotctl import locate
from robotctl.channel import UnixChannel
from robotctl.connection import Connection


@runtime_checkable
class Address(Protocol):
    def dial(self, service: Service) -> Connection:
        """A new connection, on which nothing has been said yet."""


@dataclass(frozen=True)
class LocalAddress:
    """The sockets under a robot's root, but for those moved to `sockets`, by service name."""

    robot: Layout
    sockets: Mapping[str, Path] = field(default_factory=dict)

    def dial(self, service: Service) -> Connection:
        path = self.sockets.get(service.name) or locate.socket_of(service, self.robot)
        return Connection(
            lambda: UnixChannel(path),
            f"{service.name} at {path}",
            lambda: locate.how_to_start(service, self.robot),
        )


def resolve(address: Address | str | Path | None, duck: int | None = None) -> Address:
    if isinstance(address, Address):
        return address
    scheme, is_url, rest = str(address).partition("://")
    if not is_url:
        return LocalAddress(locate.find_robot(address, duck))
    if scheme == "unix":
        # robotd's socket is run/robotd.sock, which gives the root of the other services.
        socket = Path(rest).absolute()
        return LocalAddress(Layout(socket.parent.parent), {ROBOTD.name: socket})
    raise ValueError(f"cannot reach {scheme}:// addresses: give a folder, or unix://PATH")
