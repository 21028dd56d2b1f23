"""Works out a robot's address from a script's arguments and the environment."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ducklib.blocking_client import BlockingClient, BlockingUnixStream
from protocols.rpc_client_core import Server
from protocols.services import ADDRESS_VARIABLE, ROBOTD, ROOT_VARIABLE, Layout, Service
from robotctl import local_root
from robotctl.errors import AddressError
from robotctl.remote_address import RemoteAddress, as_url
from robotctl.ssh.address import SCHEME as SSH_SCHEME
from robotctl.ssh.address import SshAddress

TOKEN_VARIABLE = "ROBOT_TOKEN"
CA_FILE_VARIABLE = "ROBOT_CA_FILE"

_NO_LOCAL_ROBOT = (
    "no robot or simulator runs on Windows: give a robot's ws:// address, "
    f"with --address or in {ADDRESS_VARIABLE}"
)


@dataclass(frozen=True)
class LocalAddress:
    """A robot on this machine. `sockets` overrides the path of a socket, by service name."""

    robot: Layout
    sockets: Mapping[str, Path] = field(default_factory=dict)

    def socket(self, service: Service) -> Path:
        if sys.platform == "win32":
            raise AddressError(_NO_LOCAL_ROBOT)
        return self.sockets.get(service.name) or local_root.socket_of(service, self.robot)

    def server(self, service: Service) -> Server:
        name = f"{service.name} at {self.socket(service)}"
        return Server(name, lambda: local_root.how_to_start(service, self.robot))

    def dial(self, service: Service, *, orders_only: bool = False) -> BlockingClient:
        """Open a connection, without calling `hello`. `orders_only` matters only on the network."""
        server = self.server(service)
        try:
            return BlockingClient(BlockingUnixStream(self.socket(service)), server)
        except OSError as error:
            raise server.connect_failed(error) from None


NetworkAddress = RemoteAddress | SshAddress
Address = LocalAddress | NetworkAddress


def parse_url(text: str, token: str | None, ca_file: str | Path | None) -> NetworkAddress:
    """An ssh address has no use for `token` or `ca_file`, which may be meant for other robots."""
    if is_ssh(text):
        return SshAddress.parse(text)
    return RemoteAddress.parse(text, token, ca_file)


def is_ssh(url: str) -> bool:
    return url.strip().lower().startswith(f"{SSH_SCHEME}://")


def resolve(
    address: Address | str | Path | None,
    duck: int | None = None,
    token: str | None = None,
    ca_file: str | Path | None = None,
) -> Address:
    """Work out the robot's address. Environment variables fill in arguments that are None."""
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
        return LocalAddress(local_root.find_robot(address, duck))
    if duck is not None:
        raise AddressError("an address is one robot already: leave out the duck's number")
    if scheme == "unix":
        # robotd's socket is ROOT/run/robotd.sock, and the other services' are under that ROOT.
        socket = Path(rest).absolute()
        return LocalAddress(Layout(socket.parent.parent), {ROBOTD.name: socket})
    if token is not None and is_ssh(str(address)):
        raise AddressError("ssh takes no token: it has the rights of its account on the robot")
    token = token or os.getenv(TOKEN_VARIABLE)
    return parse_url(str(address), token, ca_file or os.getenv(CA_FILE_VARIABLE))
