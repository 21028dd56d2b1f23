"""Runs a ClientSession on a blocking connection: each call waits for its reply."""

import contextlib
import math
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol, Self

from protocols import rpc, session
from protocols.errors import RpcError, UnreachableError
from protocols.line_splitter import LineSplitter, TooLong
from protocols.method import E, Event, Method, P, R
from protocols.rpc_client_core import ClientSession, Server, decode_event, ignoring_unknown_method

SEND_TIMEOUT_S = 5.0
_MAX_POLL_MS = 2**31 - 1
_READ_TURN_S = 0.02
"""How often a waiting call checks whether another thread has read its reply."""


class BlockingStream(Protocol):
    """`send` and `receive` raise OSError or RpcError once the connection has ended."""

    def send(self, line: bytes) -> None: ...

    def receive(self, timeout_s: float | None) -> bytes | TooLong | None:
        """The next line, or None if none arrived in time."""

    def close(self) -> None:
        """Another thread may call this, to interrupt a blocked `receive`."""


class BlockingClient:
    """A client on one connection.

    Threads and signal handlers may share its calls: each is sent at once, even while another waits
    for its reply. Only one thread may read its events.

    A failed call raises RpcError, or its subclass UnreachableError if no answer came.
    """

    def __init__(self, stream: BlockingStream, server: Server) -> None:
        self.is_lost = False
        """True once the connection has failed during a call, or a call has timed out."""
        self._stream = stream
        self._server = server
        self._listeners: dict[str, Callable[[object], None]] = {}
        self._events: list[rpc.Request] = []
        self._session = ClientSession(server.unreachable, self._events.append, (), time.monotonic())
        self._session_lock = threading.RLock()
        self._read_lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stream.close()

    def hello(self, timeout_s: float | None = None) -> session.Welcome | None:
        """Exchange API versions. Returns None if the service has no `hello` method."""
        params = session.Hello(api_version=session.API_VERSION)
        with ignoring_unknown_method():
            return self.call(session.HELLO, params, timeout_s=timeout_s)
        return None

    def on(self, event: Event[E], listener: Callable[[E], None]) -> None:
        """Call `listener` with each such event that is read, including during a call."""
        self._listeners[event.name] = lambda params: listener(decode_event(event, params))

    def call(
        self,
        method: Method[P, R],
        params: P | None = None,
        *,
        timeout_s: float | None = None,
        before_send: Callable[[], None] = lambda: None,
    ) -> R:
        """Call a method and return its result. Each `*.progress` event restarts the timeout.

        `before_send` may raise to cancel the call. No other call is sent between it and this one.
        """
        self._server.check_allowed(method)
        encoded = method.encode_params(params)
        result = self.call_json(method.name, encoded, timeout_s or method.timeout_s, before_send)
        return method.decode_result(result)

    def call_json(
        self,
        name: str,
        params: bytes,
        timeout_s: float,
        before_send: Callable[[], None] = lambda: None,
    ) -> object:
        """Like `call`, but takes JSON-encoded params, and validates neither them nor the result."""
        outcomes: list[object] = []
        with self._session_lock:
            before_send()
            now = time.monotonic()
            request_id = self._session.call_json(name, params, outcomes.append, now, timeout_s)
        try:
            with self._session_lock:
                self._flush()
            self._wait_for(outcomes)
        except RpcError:
            self.is_lost = True
            raise
        finally:
            with self._session_lock:
                self._session.abandon(request_id)
        if isinstance(outcome := outcomes[0], RpcError):
            raise outcome
        return outcome

    def notify(self, method: Method[P, R], params: P | None = None) -> None:
        self._server.check_allowed(method)
        with self._session_lock:
            self._session.notify_json(method.name, method.encode_params(params))
            self._flush()

    def subscribe(self, method: Method[P, R], params: P | None = None) -> R | None:
        """Start a stream, and return the service's reply.

        A `silent` method sends no reply when it succeeds, so for such a method this returns None
        at once. If the service refuses the call, `events` raises the error later.
        """
        if not method.silent:
            return self.call(method, params)
        self._server.check_allowed(method)
        with self._session_lock:
            self._session.call_silent(method, params)
            self._flush()
        return None

    def events(self, event: Event[E], timeout_s: float | None = None) -> Iterator[E]:
        """Yield each event as it arrives. Raises UnreachableError if none comes for `timeout_s`."""
        while (params := self.next_event(event, timeout_s)) is not None:
            yield params
        raise self._server.silent(event, timeout_s)

    def next_event(self, event: Event[E], timeout_s: float | None) -> E | None:
        """The next `event`, or None after the timeout. Events of other kinds are skipped."""
        deadline = math.inf if timeout_s is None else time.monotonic() + timeout_s
        while self._read_line(deadline):
            if self._events and self._events[0].method == event.name:
                return decode_event(event, self._events[0].params)
        return None

    def _wait_for(self, outcomes: list[object]) -> None:
        """Read replies, in turns with any other thread that waits, until `outcomes` has one."""
        while not outcomes:
            if not self._read_lock.acquire(timeout=_READ_TURN_S):
                continue
            try:
                with self._session_lock:
                    deadline = min(self._session.next_deadline, time.monotonic() + _READ_TURN_S)
                if not outcomes and not self._read_line(deadline):
                    with self._session_lock:
                        self._session.check_deadlines(deadline)
            finally:
                self._read_lock.release()

    def _flush(self) -> None:
        try:
            for line in self._session.take_output():
                self._stream.send(line)
        except OSError as error:
            # A service that refuses a connection sends the reason before it closes the socket.
            # If that reason is waiting, reading it raises it as an RpcError.
            if self._read_lock.acquire(blocking=False):
                try:
                    with contextlib.suppress(UnreachableError):
                        self._read_line(time.monotonic())
                finally:
                    self._read_lock.release()
            raise self._server.lost(error) from None

    def _read_line(self, deadline: float) -> bool:
        """Handle one line, or return False at the deadline. An event is left in `_events`."""
        timeout_s = None if deadline == math.inf else max(0.0, deadline - time.monotonic())
        try:
            line = self._stream.receive(timeout_s)
        except OSError as error:
            raise self._server.lost(error) from None
        if line is None:
            return False
        with self._session_lock:
            self._events.clear()
            self._session.receive(line, time.monotonic())
        for event in self._events:
            if listener := self._listeners.get(event.method):
                listener(event.params)
        return True


class BlockingUnixStream:
    """Connects to a service's socket or raises OSError, or else takes a connected socket.

    `timeout_s` limits each send too.
    """

    def __init__(self, to: Path | str | socket.socket, timeout_s: float = SEND_TIMEOUT_S) -> None:
        self._splitter = LineSplitter(rpc.MAX_REPLY_BYTES)
        self._lines: deque[bytes | TooLong] = deque()
        self._socket = to if isinstance(to, socket.socket) else socket.socket(socket.AF_UNIX)
        self._socket.settimeout(timeout_s)
        if not isinstance(to, socket.socket):
            self._connect(to)

    def _connect(self, path: Path | str) -> None:
        try:
            self._socket.connect(str(path))
        except OSError as error:
            self._socket.close()
            if error.errno:
                error.filename = str(path)
            raise

    def send(self, line: bytes) -> None:
        self._socket.sendall(line)

    def receive(self, timeout_s: float | None) -> bytes | TooLong | None:
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        while not self._lines:
            left_s = None if deadline is None else max(0.0, deadline - time.monotonic())
            if not self._wait_until_readable(left_s):
                return None
            data = self._socket.recv(64 * 1024)
            if not data:
                raise ConnectionResetError("it closed the connection")
            self._lines.extend(self._splitter.feed(data))
        return self._lines.popleft()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _wait_until_readable(self, timeout_s: float | None) -> bool:
        """The socket's own timeout is not used, as it would apply to another thread's send too."""
        if (descriptor := self._socket.fileno()) < 0:
            raise ConnectionAbortedError("this end closed the connection")
        poll = select.poll()
        poll.register(descriptor, select.POLLIN)
        return bool(poll.poll(None if timeout_s is None else min(timeout_s * 1000, _MAX_POLL_MS)))


def connect_unix(path: Path | str, timeout_s: float = SEND_TIMEOUT_S) -> BlockingClient:
    """Raises OSError if the socket cannot be opened."""
    return BlockingClient(BlockingUnixStream(path, timeout_s), Server(str(path)))
