"""Where a robot is. A new scheme is a new `Address`, its `Channel`, and a case in `resolve`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from protocols.services import ROBOTD, ROOT_VARIABLE, Layout, Service
from robotctl import locate
from robotctl.channel import UnixChannel
from robotctl.connection import Connection

ADDRESS_VARIABLE = "ROBOT_ADDRESS"
TOKEN_VARIABLE = "ROBOT_TOKEN"
CA_FILE_VARIABLE = "ROBOT_CA_FILE"


class AddressError(ValueError):
    """No one robot is meant. The message never quotes an address, which may hold a token."""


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


def resolve(
    address: Address | str | Path | None,
    duck: int | None = None,
    token: str | None = None,
    ca_file: str | Path | None = None,
) -> Address:
    """What is not given comes from the environment."""
    if isinstance(address, Address):
        return address
    if duck is not None and duck < 1:
        raise AddressError(f"there is no duck {duck}: they count from 1")
    if address is None and duck is None and (chosen := os.environ.get(ADDRESS_VARIABLE)):
        if os.environ.get(ROOT_VARIABLE):
            raise AddressError(f"{ADDRESS_VARIABLE} and {ROOT_VARIABLE} are both set: unset one")
        address = as_url(chosen)
    scheme, is_url, rest = str(address).partition("://")
    if not is_url:
        if token is not None:
            raise AddressError("a token is for a robot on the network: give its ws:// address")
        return LocalAddress(locate.find_robot(address, duck))
    if duck is not None:
        raise AddressError("an address is one robot already: leave out the duck's number")
    if scheme == "unix":
        # robotd's socket is run/robotd.sock, which gives the root of the other services.
        socket = Path(rest).absolute()
        return LocalAddress(Layout(socket.parent.parent), {ROBOTD.name: socket})

    from robotctl.remote import RemoteAddress  # A local command should not wait for ssl to load.

    token, ca_file = token or os.getenv(TOKEN_VARIABLE), ca_file or os.getenv(CA_FILE_VARIABLE)
    return RemoteAddress.parse(str(address), token, ca_file)


def as_url(text: str) -> str:
    """Where no folder can be meant, a bare host is on the network."""
    return text if "://" in text else f"ws://{text}"
