"""A `Channel` over mediad's `/agent`, served by a thread so that no ping waits for the caller."""

import asyncio
import contextlib
import logging
import socket
import ssl
import threading
import weakref
from collections import deque
from http import HTTPStatus

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from protocols.remote import CloseCode
from protocols.rpc import MAX_REPLY_BYTES
from robotctl.channel import SEND_TIMEOUT_S, NotAdmittedError

MAX_UNREAD = 128
"""Past this the oldest is dropped, as to stop reading would leave the robot's pings unanswered."""

_PARTING_S = 0.5
_QUIET = logging.Logger("robotctl.websocket", logging.CRITICAL)  # websockets logs headers.
_DENIALS = (
    HTTPStatus.UNAUTHORIZED,
    HTTPStatus.FORBIDDEN,
    CloseCode.TOKEN_REVOKED,
    CloseCode.CONSENT_WITHDRAWN,
)


class WebSocketChannel:
    """Takes over `connected`, so that no proxy or redirect can lead the token elsewhere."""

    def __init__(
        self, connected: socket.socket, url: str, token: str | None, tls: ssl.SSLContext | None
    ) -> None:
        self._pump = pump = _Pump(token)
        work = pump.run(connected, url, tls)
        self._thread = threading.Thread(target=asyncio.run, args=(work,), daemon=True)
        # A forgotten client must not keep one of the robot's few places for ever.
        self._hang_up = weakref.finalize(self, pump.hang_up)
        self._thread.start()
        pump.wait_until_open()

    def send(self, line: bytes) -> None:
        self._pump.post(line.rstrip(b"\n"))

    def receive(self, timeout_s: float | None) -> bytes | None:
        return self._pump.take(timeout_s)

    def close(self) -> None:
        self._hang_up()
        self._thread.join(_PARTING_S)


class _Pump:
    """`run` is for the channel's thread, and the rest for any other."""

    def __init__(self, token: str | None) -> None:
        self._token = token
        self._changed = threading.Condition()
        self._unread = deque[bytes](maxlen=MAX_UNREAD)
        self._unsent = asyncio.Queue[bytes | None]()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._ending: OSError | None = None

    def wait_until_open(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._loop or self._ending)
            if self._ending and not self._loop:
                raise self._ending

    def post(self, message: bytes) -> None:
        with self._changed:
            if self._ending or not self._loop:
                raise self._ending or BrokenPipeError()
            self._loop.call_soon_threadsafe(self._unsent.put_nowait, message)

    def take(self, timeout_s: float | None) -> bytes | None:
        with self._changed:
            limit_s = timeout_s and min(timeout_s, threading.TIMEOUT_MAX)
            self._changed.wait_for(lambda: self._unread or self._ending, limit_s)
            if self._ending and not self._unread:
                raise self._ending
            return self._unread.popleft() if self._unread else None

    def hang_up(self) -> None:
        """What has been posted is still sent."""
        with self._changed:
            if self._loop and not self._ending:
                self._loop.call_soon_threadsafe(self._unsent.put_nowait, None)
            self._unread.clear()
            self._end(ConnectionAbortedError("this end closed the connection"))

    async def run(self, connected: socket.socket, url: str, tls: ssl.SSLContext | None) -> None:
        ending: OSError = ConnectionAbortedError("the connection's thread failed")
        try:
            async with connect(
                url,
                sock=connected,
                ssl=tls,
                additional_headers={"Authorization": f"Bearer {self._token}"}
                if self._token
                else {},
                compression=None,
                max_size=MAX_REPLY_BYTES,
                open_timeout=SEND_TIMEOUT_S,
                close_timeout=_PARTING_S,
                logger=_QUIET,
            ) as link:
                await self._converse(link)
        except (OSError, ValueError, WebSocketException) as error:
            ending = self._explain(error)
        finally:
            self._end(ending)
            connected.close()

    async def _converse(self, link: ClientConnection) -> None:
        with self._changed:
            if self._ending:
                return
            self._loop = asyncio.get_running_loop()
            self._changed.notify_all()
        writing = asyncio.create_task(self._write(link))
        try:
            while True:
                message = await link.recv(decode=False)
                with self._changed:
                    if not self._ending:
                        self._unread.append(message)
                        self._changed.notify_all()
        finally:
            writing.cancel()

    async def _write(self, link: ClientConnection) -> None:
        with contextlib.suppress(ConnectionClosed):
            while message := await self._unsent.get():
                await link.send(message, text=True)
            await link.close()

    def _end(self, ending: OSError) -> None:
        with self._changed:
            self._ending = self._ending or ending
            self._changed.notify_all()

    def _explain(self, error: Exception) -> OSError:
        match error:
            case InvalidStatus(response=response):
                body = response.body.decode(errors="replace").strip().partition("\n")[0]
                return self._refusal(response.status_code, body or response.reason_phrase)
            case ConnectionClosed(rcvd=goodbye) if goodbye and goodbye.reason:
                return self._refusal(goodbye.code, goodbye.reason)
            case ConnectionClosed():
                return ConnectionResetError("it closed the connection")
            case ssl.SSLCertVerificationError():
                return ConnectionError(f"its certificate is not trusted: {error.verify_message}")
            case ssl.SSLError():
                return ConnectionError(f"TLS failed with {error.reason}, so try ws://")
            case TimeoutError():
                return TimeoutError("timed out")
            case OSError() if error.strerror:
                return error
        return ConnectionError("no WebSocket answered; with TLS on the robot, use wss://")

    def _refusal(self, code: int, reason: str) -> OSError:
        # Something that is not a robot may quote the request in its error page.
        reason = (reason.replace(self._token, "...") if self._token else reason)[:200]
        return (
            NotAdmittedError(reason) if code in _DENIALS else ConnectionError(f"{code}: {reason}")
        )
