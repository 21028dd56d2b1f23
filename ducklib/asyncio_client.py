"""Runs a ClientSession in an event loop. Replies come back as callbacks, so no caller waits."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from protocols import rpc
from protocols.errors import Code, RpcError, UnreachableError
from protocols.line_splitter import LineSplitter, TooLong
from protocols.method import Method, P, R
from protocols.pending_requests import OnReply
from protocols.rpc_client_core import ClientSession, HandshakeCall

MAX_UNSENT_BYTES = 64 * 1024
_READ_BYTES = 64 * 1024


class Stream(Protocol):
    def send(self, line: bytes) -> None:
        """Queue a line, without waiting or raising. If sending fails, `receive` raises."""

    async def receive(self) -> Sequence[bytes | TooLong]:
        """The next lines. Raises RpcError once the connection has ended."""

    def close(self) -> None:
        """Close the connection. Closing it again is harmless."""


class Endpoint(Protocol):
    async def connect(self) -> Stream:
        """Open a connection, or raise RpcError."""

    def unreachable(self, what: str) -> RpcError:
        """Make an error that names this endpoint, from text such as "closed the connection"."""


class AsyncioClient:
    """One connection, made on first use and again after it is lost.

    `on_event` gets the service's notifications. `on_lost` gets the reason when the connection is
    lost or cannot be made. A call that times out also ends the connection, and calls `on_lost`.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        handshake: Sequence[HandshakeCall] = (),
        on_event: Callable[[rpc.Request], None] = lambda _: None,
        on_lost: Callable[[RpcError], None] = lambda _: None,
    ) -> None:
        self.reading = asyncio.Event()
        """Clear this event to pause reading from the connection, and set it to resume."""
        self.reading.set()
        self._endpoint = endpoint
        self._handshake = handshake
        self._on_event = on_event
        self._on_lost = on_lost
        self._loop = asyncio.get_running_loop()
        self._session: ClientSession | None = None
        self._stream: Stream | None = None
        self._timer: asyncio.TimerHandle | None = None

    def call(
        self,
        method: Method[P, R],
        params: P | None,
        on_reply: Callable[[R | RpcError], None],
        timeout_s: float | None = None,
    ) -> None:
        """`on_reply` gets the result or an RpcError: an UnreachableError if no answer came."""
        self._open().call(method, params, on_reply, self._loop.time(), timeout_s)
        self._flush()

    def call_json(self, name: str, params: bytes, on_reply: OnReply, timeout_s: float) -> None:
        self._open().call_json(name, params, on_reply, self._loop.time(), timeout_s)
        self._flush()

    def call_silent(self, method: Method[P, R], params: P | None) -> None:
        """Call a method that sends no reply on success.

        An error reply closes the connection, and is passed to `on_lost`.
        """
        self._open().call_silent(method, params)
        self._flush()

    def notify_json(self, name: str, params: bytes) -> None:
        self._open().notify_json(name, params)
        self._flush()

    def close(self) -> None:
        """Disconnect, and fail every unanswered call. `on_lost` is not called."""
        if session := self._disconnect():
            session.fail(self._endpoint.unreachable("was disconnected"))

    def _open(self) -> ClientSession:
        if self._session is None:
            unreachable = self._endpoint.unreachable
            now = self._loop.time()
            self._session = ClientSession(unreachable, self._on_event, self._handshake, now)
            self._reader = self._loop.create_task(self._read(self._session))
        return self._session

    async def _read(self, session: ClientSession) -> None:
        try:
            stream = await self._endpoint.connect()
            self._stream = stream
            with contextlib.closing(stream):  # Also closes it if the event loop shuts down.
                while self._session is session:
                    self._flush()
                    await self.reading.wait()
                    for line in await stream.receive():
                        if self._session is session:  # A callback may have closed the client.
                            session.receive(line, self._loop.time())
        except RpcError as error:
            self._lose(error)

    def _flush(self) -> None:
        """Write what the session has queued, and set the timer for its next deadline."""
        if self._session is None:
            return
        if self._stream:
            for line in self._session.take_output():
                self._stream.send(line)
        deadline = self._session.next_deadline
        if deadline < (self._timer.when() if self._timer else math.inf):
            self._cancel_timer()
            self._timer = self._loop.call_at(deadline, self._on_deadline, self._session)

    def _on_deadline(self, session: ClientSession) -> None:
        self._timer = None
        try:
            session.check_deadlines(self._loop.time())
        except RpcError as error:
            self._lose(error)
        self._flush()

    def _lose(self, error: RpcError) -> None:
        if session := self._disconnect():
            self._on_lost(error)
            session.fail(error)

    def _disconnect(self) -> ClientSession | None:
        session = self._session
        if session:
            self._reader.cancel()
        if self._stream:
            self._stream.close()
        self._cancel_timer()
        self._session = None
        self._stream = None
        return session

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None


class UnixEndpoint:
    """A service's unix socket."""

    def __init__(self, path: Path) -> None:
        self._path = path

    async def connect(self) -> Stream:
        try:
            reader, writer = await asyncio.open_unix_connection(self._path)
        except OSError as error:
            raise self.connect_failed(error) from None
        return UnixStream(self.unreachable, reader, writer)

    def connect_failed(self, error: OSError) -> RpcError:
        return self.unreachable(f"is not reachable: {error.strerror or error}")

    def unreachable(self, what: str) -> RpcError:
        return UnreachableError(Code.INTERNAL, f"{self._path.name} {what}")


class UnixStream:
    def __init__(
        self,
        unreachable: Callable[[str], RpcError],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._unreachable = unreachable
        self._reader = reader
        self._writer = writer
        self._splitter = LineSplitter(rpc.MAX_REPLY_BYTES)

    def send(self, line: bytes) -> None:
        if self._writer.transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            self._reader.set_exception(self._unreachable("is not reading"))
            self._writer.transport.abort()
        elif not self._writer.is_closing():
            self._writer.write(line)

    async def receive(self) -> Sequence[bytes | TooLong]:
        try:
            data = await self._reader.read(_READ_BYTES)
        except OSError:
            data = b""
        if not data:
            raise self._unreachable("closed the connection")
        return self._splitter.feed(data)

    def close(self) -> None:
        self._writer.close()
