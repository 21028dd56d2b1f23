"""One peer's WebSocket: reads, writes and pings it, and closes it if the peer breaks a limit."""

import asyncio
import contextlib
import logging
import re
import socket
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus

from aiohttp import WSMsgType, web

from ducklib.rate_limiter import RateLimiter
from protocols import rpc, table
from protocols.errors import RpcError
from protocols.web_wire_formats import CloseCode
from transports.remote.auth import HttpError, Principal
from transports.remote.client_registry import Client, ClientRegistry
from transports.remote.round_trip import PING_S, RttMonitor
from transports.remote.rpc_session import RemoteSession
from transports.rpc.limits import WEBSOCKET
from transports.rpc.session import PeerChannel

SILENCE_S = 15.0
TOO_FAST_CLOSE_S = 1.0
"""A peer that sends too fast is closed this much later, as a halt may follow its flood."""
_VIEWER_PING_S = 3.0
_KERNEL_UNSENT_BYTES = 16 * 1024
_TCP_NOTSENT_LOWAT = 25  # Linux's number. conda-forge's Python has no name for it.
_CLOSE_TIMEOUT_S = 2.0

log = logging.getLogger(__name__)


class WebSocketClient(Client, PeerChannel):
    def __init__(
        self, registry: ClientRegistry, principal: Principal, request: web.BaseRequest
    ) -> None:
        page = request.query.get("page", "")
        if not re.fullmatch(r"[0-9a-z]{0,8}", page):
            reason = "page must be at most 8 digits and lower-case letters"
            raise HttpError(HTTPStatus.BAD_REQUEST, reason)
        super().__init__(registry, principal, request.remote or "an unknown address", page)
        if principal.token and request.path == "/agent":
            self.orders_only = request.query.get("orders_only") == "1"
        settings = registry.settings
        self._socket = web.WebSocketResponse(
            autoping=False, compress=False, max_msg_size=settings.max_message_bytes + 1
        )
        if request.transport is None or not self._socket.can_prepare(request).ok:
            raise HttpError(HTTPStatus.UPGRADE_REQUIRED, "this route is a WebSocket")
        self._transport = request.transport
        self.local_address: str = self._transport.get_extra_info("sockname")[0]
        self._received_at = time.monotonic()
        self.rtt = RttMonitor(settings.max_round_trip_ms / 1000, self._received_at)
        self._limiter = RateLimiter(settings.max_messages_per_s, 2 * settings.max_messages_per_s)
        self._too_fast = False
        self._outbox = asyncio.Queue[tuple[bytes, WSMsgType]]()
        self._outbox_bytes = 0
        self._tasks: list[asyncio.Task[None]] = []
        self._close_reason: tuple[CloseCode, str] | None = None
        self._on_close: Callable[[], None] = lambda: None

    async def accept(self, request: web.BaseRequest) -> None:
        # Keep the kernel's send queue short. On a slow link it would otherwise hold seconds of
        # camera frames, and a stale frame cannot be dropped once it is in that queue.
        tcp = self._transport.get_extra_info("socket")
        tcp.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _KERNEL_UNSENT_BYTES)
        await self._socket.prepare(request)

    async def serve_rpc(self) -> None:
        """The `/agent` route: each message is one JSON-RPC object."""
        session = RemoteSession(self, WEBSOCKET, self)
        receive = partial(session.receive, is_timely=self.rtt.is_timely)
        ping_s = PING_S if self.principal.may_drive else _VIEWER_PING_S
        await self.run(receive, session.close, ping_s)

    async def run(
        self, on_message: Callable[[bytes], None], on_close: Callable[[], None], ping_s: float
    ) -> None:
        """Serve until either side closes the socket. At that moment `on_close` is called, once."""
        if self._close_reason:
            on_close()
            return
        self._on_close = on_close
        try:
            async with asyncio.TaskGroup() as group:
                loops = (self._read_loop(on_message), self._write_loop(), self._ping_loop(ping_s))
                self._tasks = [group.create_task(loop) for loop in loops]
        except* ConnectionError:
            pass
        finally:
            self.close(CloseCode.DONE, "")

    def close(self, code: CloseCode, reason: str) -> None:
        if self._close_reason:
            return
        if reason:
            log.info("closing the connection from %s: %s", self.peer.name, reason)
        self._close_reason = (code, reason)
        while self._tasks:
            self._tasks.pop().cancel()
        self._on_close()

    async def send_close_frame(self) -> web.WebSocketResponse:
        code, reason = self._close_reason or (CloseCode.DONE, "")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_TIMEOUT_S):
                await self._socket.close(code=code, message=reason.encode())
        if self._transport.get_write_buffer_size():
            self._transport.abort()
        return self._socket

    def write(self, line: bytes) -> None:
        self._enqueue(line.removesuffix(b"\n"), WSMsgType.TEXT)

    def unsent_bytes(self) -> int:
        return self._outbox_bytes + self._transport.get_write_buffer_size()

    def disconnect(self, error: RpcError) -> None:
        self.close(CloseCode.SILENT, error.message)

    def check_message(self, message: object) -> bytes | None:
        """Return a received message as bytes. If it breaks a limit, return None and close."""
        if not isinstance(message, str):
            self.close(CloseCode.NOT_TEXT, "send JSON as text messages")
        elif len(text := message.encode()) > self.registry.settings.max_message_bytes:
            self.close_for_long_message()
        elif self._check_rate() or (not self._close_reason and _is_urgent(text)):
            return text
        return None

    def close_for_long_message(self) -> None:
        limit = self.registry.settings.max_message_bytes
        self.close(CloseCode.TOO_LONG, f"a message may have {limit} bytes")

    def _check_rate(self) -> bool:
        if not self._too_fast and not self._limiter.allow(time.monotonic()):
            self._too_fast = True
            reason = (
                f"a peer may send {self.registry.settings.max_messages_per_s} messages a second"
            )
            loop = asyncio.get_running_loop()
            loop.call_later(TOO_FAST_CLOSE_S, self.close, CloseCode.TOO_FAST, reason)
        return not (self._too_fast or self._close_reason)

    def _enqueue(self, payload: bytes, kind: WSMsgType) -> None:
        # PeerSession limits the unsent bytes too, but WebRTC signalling messages and pongs do not
        # pass through PeerSession.
        if self._outbox_bytes > (WEBSOCKET.max_unsent_bytes or 0):
            self.close(CloseCode.SILENT, WEBSOCKET.overflow)
        if not self._close_reason:
            self._outbox.put_nowait((payload, kind))
            self._outbox_bytes += len(payload)

    async def _write_loop(self) -> None:
        while not self._close_reason:
            payload, kind = await self._outbox.get()
            self._outbox_bytes -= len(payload)
            await self._socket.send_frame(payload, kind)

    async def _read_loop(self, on_message: Callable[[bytes], None]) -> None:
        async for message in self._socket:
            self._received_at = time.monotonic()
            if message.type is WSMsgType.ERROR:
                break
            if message.type is WSMsgType.PONG:
                if not self.rtt.on_pong(int.from_bytes(message.data), self._received_at):
                    self._check_rate()
            elif message.type is WSMsgType.PING:
                if self._check_rate():
                    self._enqueue(message.data, WSMsgType.PONG)
            elif (text := self.check_message(message.data)) is not None:
                on_message(text)
            await asyncio.sleep(0)  # A burst from one peer must not delay the others.
        self.close(CloseCode.DONE, "")

    async def _ping_loop(self, ping_s: float) -> None:
        while (now := time.monotonic()) - self._received_at < SILENCE_S:
            self._enqueue(self.rtt.next_ping(now).to_bytes(8), WSMsgType.PING)
            await asyncio.sleep(ping_s)
        self.close(CloseCode.SILENT, f"no ping was answered for {SILENCE_S:g} s")


def _is_urgent(text: bytes) -> bool:
    request = rpc.parse_request(text)
    method = table.METHODS.get(request.method) if isinstance(request, rpc.Request) else None
    return bool(method and method.urgent)
