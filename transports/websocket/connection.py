"""One WebSocket: bounded in both directions, pinged, and closed at a word."""

import asyncio
import contextlib
import logging
import socket
import time
from collections import deque
from collections.abc import Callable
from http import HTTPStatus

from aiohttp import WSMsgType, web

from protocols.errors import RpcError
from protocols.media_settings import WebSettings
from protocols.remote import CloseCode
from transports.remote.auth import HttpError
from transports.remote.round_trip import Allowance, RttMonitor
from transports.rpc.limits import WEBSOCKET
from transports.rpc.session import PeerChannel

SILENCE_S = 15.0
_KERNEL_UNSENT_BYTES = 16 * 1024
_PARTING_S = 2.0

log = logging.getLogger(__name__)


class WebSocketConnection(PeerChannel):
    def __init__(self, request: web.BaseRequest, settings: WebSettings) -> None:
        self._socket = web.WebSocketResponse(
            autoping=False, compress=False, max_msg_size=settings.max_message_bytes + 1
        )
        if request.transport is None or not self._socket.can_prepare(request).ok:
            raise HttpError(HTTPStatus.UPGRADE_REQUIRED, "this route is a WebSocket")
        self._request, self._transport, self._settings = request, request.transport, settings
        self.local_address: str = self._transport.get_extra_info("sockname")[0]
        self._heard_at = now = time.monotonic()
        self.heartbeat = RttMonitor(settings.max_round_trip_ms / 1000, now)
        self._allowance = Allowance(settings.max_messages_per_s, now)
        self._outbox = deque[tuple[bytes, WSMsgType]]()
        self._unsent_bytes = 0
        self._posted, self._closed = asyncio.Event(), asyncio.Event()
        self._goodbye = (CloseCode.DONE, "")
        self._on_close: Callable[[], None] = lambda: None

    async def accept(self) -> None:
        # Otherwise the kernel would queue seconds of pictures where no one can drop them.
        raw = self._transport.get_extra_info("socket")
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _KERNEL_UNSENT_BYTES)
        await self._socket.prepare(self._request)

    async def run(
        self, hear: Callable[[bytes], None], on_close: Callable[[], None], ping_s: float
    ) -> None:
        """Until either side closes. `on_close` is called exactly once, at that instant."""
        if self._closed.is_set():
            on_close()
            return
        self._on_close = on_close
        try:
            async with asyncio.TaskGroup() as group:
                work = (self._read(hear), self._drain(), self._ping(ping_s))
                tasks = [group.create_task(each) for each in work]
                await self._closed.wait()
                for task in tasks:
                    task.cancel()
        except* ConnectionError:
            pass
        finally:
            self.close(CloseCode.DONE, "")

    async def part(self) -> web.WebSocketResponse:
        """Say why it was closed, to a peer that is still listening."""
        code, reason = self._goodbye
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PARTING_S):
                await self._socket.close(code=code, message=reason.encode())
        if self._transport.get_write_buffer_size():
            self._transport.abort()
        return self._socket

    def close(self, code: CloseCode, reason: str) -> None:
        if self._closed.is_set():
            return
        if reason:
            log.info("closing the connection from %s: %s", self._request.remote, reason)
        self._goodbye = (code, reason)
        self._closed.set()
        self._outbox.clear()
        self._on_close()

    def send(self, text: bytes) -> None:
        self._post(text.removesuffix(b"\n"), WSMsgType.TEXT)

    def write(self, line: bytes) -> None:
        self.send(line)

    def unsent_bytes(self) -> int:
        return self._unsent_bytes + self._transport.get_write_buffer_size()

    def disconnect(self, error: RpcError) -> None:
        self.close(CloseCode.SILENT, error.message)

    def admit(self, message: object) -> bytes | None:
        """Hold a message from this peer, by any channel, to the limits. None if it broke one."""
        limit = self._settings.max_message_bytes
        if not isinstance(message, str):
            self.close(CloseCode.NOT_TEXT, "send JSON as text messages")
        elif len(text := message.encode()) > limit:
            self.close(CloseCode.TOO_LONG, f"a message may have {limit} bytes")
        elif self._spend():
            return text
        return None

    def _spend(self) -> bool:
        if not self._allowance.spend(time.monotonic()):
            limit = self._settings.max_messages_per_s
            self.close(CloseCode.TOO_FAST, f"a peer may send {limit} messages a second")
        return not self._closed.is_set()

    def _post(self, payload: bytes, kind: WSMsgType) -> None:
        if self._unsent_bytes > (WEBSOCKET.max_unsent_bytes or 0):
            self.close(CloseCode.SILENT, "the peer is not reading its answers")
        if not self._closed.is_set():
            self._outbox.append((payload, kind))
            self._unsent_bytes += len(payload)
            self._posted.set()

    async def _drain(self) -> None:
        while await self._posted.wait():
            self._posted.clear()
            while self._outbox:
                payload, kind = self._outbox.popleft()
                self._unsent_bytes -= len(payload)
                await self._socket.send_frame(payload, kind)

    async def _read(self, hear: Callable[[bytes], None]) -> None:
        async for message in self._socket:
            self._heard_at = now = time.monotonic()
            if message.type is WSMsgType.ERROR:
                break
            if message.type is WSMsgType.PONG:
                if not self.heartbeat.echo(int.from_bytes(message.data), now):
                    self._spend()
            elif message.type is WSMsgType.PING:
                if self._spend():
                    self._post(message.data, WSMsgType.PONG)
            elif (text := self.admit(message.data)) is not None:
                hear(text)
            await asyncio.sleep(0)  # A burst from one peer must not hold up the others.
        self.close(CloseCode.DONE, "")

    async def _ping(self, ping_s: float) -> None:
        while (now := time.monotonic()) - self._heard_at < SILENCE_S:
            self._post(self.heartbeat.ping(now).to_bytes(8), WSMsgType.PING)
            await asyncio.sleep(ping_s)
        self.close(CloseCode.SILENT, f"no ping was answered for {SILENCE_S:g} s")
