"""The address of a robot that is reached by ssh: `ssh://[USER@]HOST[:PORT][/ROOT]`."""

import base64
import re
import shlex
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import quote, unquote, urlsplit

from ducklib.blocking_client import BlockingClient, BlockingUnixStream
from protocols.errors import Code, UnreachableError
from protocols.rpc_client_core import Server
from protocols.services import Layout, Service
from robotctl import local_root
from robotctl.errors import AddressError

if TYPE_CHECKING:
    from robotctl.ssh.session import RelayReply, SshSession

SCHEME = "ssh"

# ssh may put either name into a ProxyCommand, so neither may hold a shell's special characters.
_USER = re.compile(r"\w[\w.@-]{0,63}", re.ASCII)
_HOST = re.compile(r"\w[\w.-]{0,252}|[0-9a-f]*:[0-9a-f:.]+(%[\w.-]+)?", re.ASCII | re.IGNORECASE)
_FORM = "an ssh address is ssh://USER@HOST or ssh://USER@HOST:PORT"
_ROBOTCTL_TIMEOUT_S = 300.0


@dataclass(frozen=True)
class SshAddress:
    """The caller has the rights of `user` on the robot. `robot` is where its files are there."""

    host: str
    user: str | None = None
    port: int | None = None
    robot: Layout = local_root.BOARD

    def __post_init__(self) -> None:
        if self.user is not None and not _USER.fullmatch(self.user):
            raise AddressError(f"the user's name must be a plain word, with no dash first: {_FORM}")
        if not _HOST.fullmatch(self.host):
            raise AddressError(f"the host must be a name or an IP, with no dash first: {_FORM}")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Errors do not quote `text`, as by mistake it could hold a password."""
        try:
            parts = urlsplit(text.strip())
            port = parts.port
        except ValueError:
            raise AddressError(_FORM) from None
        if parts.password is not None or parts.query:
            raise AddressError("an ssh address takes no password or token: ssh uses your key")
        root = unquote(parts.path)
        if parts.scheme != SCHEME or port == 0 or parts.fragment or not root.isprintable():
            raise AddressError(_FORM)
        if root.startswith("/~"):
            raise AddressError("the folder in an ssh address must be written in full, without ~")
        # `hostname` is in lower case, but a Host line of ssh's config is matched exactly.
        typed = parts.netloc.rpartition("@")[2]
        host = (parts.hostname or "") if "[" in typed else typed.partition(":")[0]
        user = parts.username and unquote(parts.username)
        return cls(host, user, port, Layout(Path("/", root.lstrip("/"))))

    @property
    def url(self) -> str:
        user = f"{self.user}@" if self.user else ""
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = f":{self.port}" if self.port else ""
        return f"{SCHEME}://{user}{host}{port}{quote(self.robot.root.as_posix().rstrip('/'))}"

    def dial(self, service: Service, *, orders_only: bool = False) -> BlockingClient:
        """Open a connection, without calling `hello`. `orders_only` matters only to mediad."""
        connected, server = self.open_socket(service)
        return BlockingClient(BlockingUnixStream(connected), server)

    def open_socket(self, service: Service) -> tuple[socket.socket, Server]:
        """A socket that is joined to the service's own, and the names for its errors."""
        session = self._start_session()
        advice = f'run "robotctl --address {self.url} doctor"'
        server = Server(f"{service.name} at {self.url}", lambda: session.errors() or advice)
        try:
            session.request("connect", path=local_root.socket_of(service, self.robot).as_posix())
        except OSError as error:
            raise server.connect_failed(error) from None
        return session.socket, server

    def read(self, path: Path, limit_bytes: int) -> bytes:
        """The start of a file on the robot. Raises OSError as a local read would."""
        session = self._start_session()
        with session.socket:
            return session.request("read", path=path.as_posix(), limit_bytes=limit_bytes).file

    def run_robotctl(
        self,
        arguments: Sequence[str],
        given: Mapping[str, bytes] | None = None,
        wanted: str | None = None,
    ) -> "RelayReply":
        """Run the robot's own robotctl beside the `given` files, and fetch the `wanted` one."""
        session = self._start_session()
        try:
            with session.socket:
                return session.request(
                    "robotctl",
                    _ROBOTCTL_TIMEOUT_S,
                    arguments=["--root", self.robot.root.as_posix(), *arguments],
                    given={n: base64.b64encode(data).decode() for n, data in (given or {}).items()},
                    wanted=wanted,
                )
        except OSError as error:
            message = f"robotctl did not run at {self.url} ({error.strerror})"
            advice = "check that the software is installed there, and that its disk has room"
            raise UnreachableError(Code.INTERNAL, f"{message}: {advice}") from None

    def _start_session(self) -> "SshSession":
        from robotctl.ssh.command_line import ssh_command  # Imported late, for a quick start-up.
        from robotctl.ssh.session import SshSession

        port = ["-p", str(self.port)] if self.port else []
        login = shlex.join(["ssh", *port, f"{self.user}@{self.host}" if self.user else self.host])
        return SshSession(ssh_command(self.user, self.host, self.port), self.url, login)
