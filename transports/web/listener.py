"""Serves HTTP on one TCP port, with TLS if configured, and limits the number of connections."""

import asyncio
import logging
import os
import socket
import ssl
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from aiohttp import web

from ducklib.backoff import Backoff
from ducklib.fault_log import FaultLog
from protocols.media_settings import WebSettings
from transports.web.tls import TlsError

MAX_CONNECTIONS = 96
MAX_FROM_ONE_ADDRESS = 32
REQUEST_TIMEOUT_S = 10.0
"""The time allowed for a request's headers to arrive, on a new or a kept-alive connection."""
DISPLACE_AFTER_S = 1.0
"""A connection that has sent no request for this long gives its place to a newcomer."""

log = logging.getLogger(__name__)

# aiohttp gets a disabled logger, because it logs any request that it cannot parse, and the request
# may contain an access token.
_disabled_log = logging.Logger("aiohttp")
_disabled_log.disabled = True

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
GetTls = Callable[[], Awaitable[ssl.SSLContext | None]]


class _Connection(NamedTuple):
    address: str
    request_timer: asyncio.TimerHandle
    closed: asyncio.Event


class Listener(web.Server):
    def __init__(self, key: str, tls: GetTls, settings: WebSettings, handle: Handler) -> None:
        """`key` is the name of the setting that holds the port number."""
        super().__init__(
            self._serve,
            logger=_disabled_log,
            access_log=None,
            keepalive_timeout=REQUEST_TIMEOUT_S,
            lingering_time=0,
            auto_decompress=False,
        )
        self._key = key
        self._tls = tls
        self._settings = settings
        self._handle = handle
        self._accepted: dict[web.RequestHandler, _Connection] = {}
        self._servers: list[asyncio.Server] = []
        self._inherited: list[socket.socket] = []
        self._used_at = self._loop.time()
        self.port: int | None = None

    def __call__(self) -> web.RequestHandler:
        """asyncio calls this as it accepts a connection, before any TLS handshake."""
        self._used_at = self._loop.time()
        return super().__call__()

    @property
    def unused_s(self) -> float:
        """How long the port has had no connection."""
        return 0.0 if self._accepted else self._loop.time() - self._used_at

    @property
    def descriptors(self) -> list[int]:
        return [each.fileno() for server in self._servers for each in server.sockets]

    def inherit(self, sockets: list[socket.socket]) -> None:
        """Have `open` serve these listening sockets, if there are any, and bind none."""
        self._inherited = sockets
        if sockets:
            self.port = sockets[0].getsockname()[1]

    async def open(self, on_port_change: Callable[[], None]) -> None:
        template = "%s (in [media.web] of robotd.toml); mediad will keep trying"
        faults = FaultLog(log, template, logging.ERROR)
        backoff = Backoff(first_s=1.0, longest_s=1.0)
        while error := await self._try_to_listen():
            faults.set(error)
            if self._inherited:  # A client must be refused, and not left to wait in the backlog.
                self.close()
                on_port_change()
            await asyncio.sleep(backoff.next_delay_s())
        log.info("listening on %s port %s", self._settings.bind, self.port)
        on_port_change()

    def close(self) -> None:
        while self._servers:
            self._servers.pop().close()
        while self._inherited:
            self._inherited.pop().close()
        self.port = None

    async def wait_for_disconnection(self, request: web.BaseRequest) -> None:
        if connection := self._accepted.get(request.protocol):
            await connection.closed.wait()

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        address = (transport.get_extra_info("peername") or ("",))[0]
        if not self._make_room_for(address):
            # The abort is deferred, because aiohttp's task for this connection has not started yet
            # and would fail if it found the connection already closed.
            self._loop.call_soon(transport.abort)
        else:
            timer = self._loop.call_later(REQUEST_TIMEOUT_S, transport.abort)
            self._accepted[handler] = _Connection(address, timer, asyncio.Event())

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self._used_at = self._loop.time()
        if connection := self._accepted.pop(handler, None):
            connection.request_timer.cancel()
            connection.closed.set()

    def _make_room_for(self, address: str) -> bool:
        candidates = [each for each, it in self._accepted.items() if it.address == address]
        if len(candidates) < MAX_FROM_ONE_ADDRESS:
            if len(self._accepted) < MAX_CONNECTIONS:
                return True
            candidates = list(self._accepted)
        latest_deadline = self._loop.time() - DISPLACE_AFTER_S + REQUEST_TIMEOUT_S
        for handler in candidates:
            timer = self._accepted[handler].request_timer
            if not timer.cancelled() and timer.when() <= latest_deadline:
                timer.cancel()
                handler.force_close()
                return True
        return False

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        if connection := self._accepted.get(request.protocol):
            connection.request_timer.cancel()
        try:
            return await self._handle(request)
        except Exception as error:
            if not isinstance(error, web.HTTPException | ConnectionError):
                log.exception("a request failed")
            raise

    async def _try_to_listen(self) -> str | None:
        """Returns None on success, and otherwise the reason for the failure."""
        bind = self._settings.bind
        port = getattr(self._settings, self._key)
        try:
            tls = await self._tls()
        except TlsError as error:
            return str(error)
        handshake_s = REQUEST_TIMEOUT_S if tls else None
        serve = partial(self._loop.create_server, self, ssl=tls, ssl_handshake_timeout=handshake_s)
        try:
            if self._inherited:
                self._servers = [await serve(sock=each) for each in self._inherited]
            else:
                self._servers = [await serve(bind, port)]
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            return f"cannot listen on {bind} port {port}: {cause}; check bind and {self._key}"
        self.port = self._servers[0].sockets[0].getsockname()[1]
        return None
