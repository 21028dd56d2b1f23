"""The address of a robot on the network: the URL of its `/agent` WebSocket, and a token."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import parse_qs, urlsplit

from ducklib.blocking_client import BlockingClient
from protocols.rpc_client_core import Server
from protocols.services import Service
from protocols.via_and_priority import Via
from robotctl.errors import AddressError

# For each scheme that a user may type: the WebSocket scheme, and the default port. http and https
# are for links to the robot's web console, so they default to the ports that a browser would use.
_SCHEMES = {"ws": ("ws", 8080), "wss": ("wss", 8080), "http": ("ws", 80), "https": ("wss", 443)}
_FORMS = "an address is ws://HOST:PORT, wss://HOST:PORT, ssh://USER@HOST or a console's link"
_ADVICE = "check the address, and that the robot is on and running mediad"


@dataclass(frozen=True)
class RemoteAddress:
    """`url` contains no secret. `ca_file` is a PEM file to trust instead of the system's CAs."""

    url: str
    token: str | None = field(default=None, repr=False)
    ca_file: Path | None = None

    def __post_init__(self) -> None:
        if self.token and not re.fullmatch(r"[!-~]{1,512}", self.token):
            raise AddressError('that is no token: give the one word from "robotctl token create"')

    @classmethod
    def parse(cls, text: str, token: str | None = None, ca_file: str | Path | None = None) -> Self:
        """A `?token=` in `text` overrides `token`. Both may be secret, so errors quote neither."""
        try:
            parts = urlsplit(as_url(text.strip()))
            scheme, default_port = _SCHEMES[parts.scheme]
            port = parts.port
            host = (parts.hostname or "").encode("idna").decode()
            valid = re.fullmatch(r"[\w.:%-]+", host) and re.fullmatch(r"[!-~]*", parts.path)
        except (KeyError, ValueError):
            valid = None
        if not valid or port == 0 or "@" in parts.netloc or "token=" in parts.path:
            raise AddressError(_FORMS)
        host = f"[{host}]" if ":" in host else host
        url = f"{scheme}://{host}:{port or default_port}{parts.path.rstrip('/') or '/agent'}"
        token = parse_qs(parts.query).get("token", [token or ""])[0].strip()
        return cls(url, token or None, Path(ca_file).expanduser().absolute() if ca_file else None)

    def server(self, service: Service) -> Server:
        return Server(f"the robot at {self.url}", lambda: _ADVICE, Via.NETWORK)

    def dial(self, service: Service, *, orders_only: bool = False) -> BlockingClient:
        """Open a connection, without calling `hello`.

        With `orders_only`, a robot that is full of peers still takes it, but only for urgent calls.
        """
        from robotctl.websocket.blocking_stream import BlockingWebSocketStream  # Slow to import.

        server = self.server(service)
        url = f"{self.url}?orders_only=1" if orders_only else self.url
        stream = BlockingWebSocketStream(url, self.token, self.ca_file, server)
        return BlockingClient(stream, server)


def as_url(text: str) -> str:
    """Prefix ws:// if there is no scheme. For network addresses only, not a local root folder."""
    return text if "://" in text else f"ws://{text}"
