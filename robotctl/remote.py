"""A robot on the network: mediad's `/agent`, and the token that opens it."""

import re
import socket
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import parse_qs, urlsplit

from protocols.callers import Via
from protocols.services import Service
from robotctl.address import AddressError, as_url
from robotctl.channel import SEND_TIMEOUT_S, Channel
from robotctl.connection import Connection

# Each scheme's own, and its port. The console's link is http, and means what a browser takes it to.
_SCHEMES = {"ws": ("ws", 8080), "wss": ("wss", 8080), "http": ("ws", 80), "https": ("wss", 443)}
_ADVICE = "check the address, and that the robot is on and running mediad"


@dataclass(frozen=True)
class RemoteAddress:
    """`url` holds no secret. `ca_file` is a PEM file to trust in place of the system's."""

    url: str
    token: str | None = field(default=None, repr=False)
    ca_file: Path | None = None

    def __post_init__(self) -> None:
        if self.token and not re.fullmatch(r"[!-~]{1,512}", self.token):
            raise AddressError('that is no token: give the one word from "robotctl token create"')

    @classmethod
    def parse(cls, text: str, token: str | None = None, ca_file: str | Path | None = None) -> Self:
        """A `?token=` in `text` comes before `token`. No error quotes either."""
        try:
            parts = urlsplit(as_url(text.strip()))
            (scheme, usual_port), port = _SCHEMES[parts.scheme], parts.port
            host = (parts.hostname or "").encode("idna").decode()
            valid = re.fullmatch(r"[\w.:%-]+", host) and re.fullmatch(r"[!-~]*", parts.path)
        except (KeyError, ValueError):
            valid = None
        if not valid or port == 0 or "@" in parts.netloc or "token=" in parts.path:
            raise AddressError("an address is ws://HOST:PORT, wss://HOST:PORT or a console's link")
        host = f"[{host}]" if ":" in host else host
        url = f"{scheme}://{host}:{port or usual_port}{parts.path.rstrip('/') or '/agent'}"
        token = parse_qs(parts.query).get("token", [token or ""])[0].strip()
        return cls(url, token or None, Path(ca_file).expanduser().absolute() if ca_file else None)

    def dial(self, service: Service) -> Connection:
        return Connection(self._open, f"the robot at {self.url}", lambda: _ADVICE, Via.NETWORK)

    def _open(self) -> Channel:
        from robotctl.websocket import WebSocketChannel  # Listing a fleet needs no asyncio.

        parts = urlsplit(self.url)
        tls = self._trust() if parts.scheme == "wss" else None
        connected = socket.create_connection((parts.hostname, parts.port or 0), SEND_TIMEOUT_S)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return WebSocketChannel(connected, self.url, self.token, tls)

    def _trust(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            cause = "it is not a PEM file" if isinstance(error, ssl.SSLError) else error.strerror
            raise AddressError(f"cannot trust {self.ca_file}: {cause}") from None
