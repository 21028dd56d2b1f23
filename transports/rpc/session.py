"""The server's side of one peer's JSON-RPC session. It does no I/O, so transports share it.

The session splits the peer's input into lines, then timestamps, queues and parses them. It answers
`hello`, and enforces the transport's limits on input and output. A `Router` serves all other calls.
An urgent call, such as a halt, skips the queue, and cancels the motion that is waiting in it.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from actors.runtime.drop_counter import DropCounter
from ducklib.rate_limiter import RateLimiter
from protocols import rpc
from protocols.errors import Code, RpcError
from protocols.line_splitter import LineSplitter, TooLong
from protocols.method import AnyMethod
from protocols.session import HELLO, Hello, welcome, with_versions
from transports.rpc.call_queue import CallQueue
from transports.rpc.limits import MAX_QUEUED_BYTES, MAX_UNSENT_BYTES, NOT_READING_S, Limits

_drops = DropCounter()


class PeerChannel(ABC):
    """The output side of a transport's connection to one peer. No method may block."""

    @abstractmethod
    def write(self, line: bytes) -> None:
        """Send one line, which includes its newline."""

    def unsent_bytes(self) -> int:
        return 0

    def disconnect(self, error: RpcError) -> None:
        """End the connection, because the peer has broken one of its `Limits`."""

    def on_input_served(self) -> None:
        """The session calls this when it has served all the input that it can for now."""


@dataclass(frozen=True)
class PeerCall:
    session: "PeerSession"
    id: rpc.Id | None
    """None for a notification."""
    method: AnyMethod
    params: object
    """Parsed JSON that has not been validated."""
    at: float
    """When the call arrived at the robot, on the monotonic clock."""


class _QueuedLine(NamedTuple):
    """The params stay unparsed, as parsed JSON can be many times the size of its text."""

    line: bytes | TooLong
    at: float
    id: rpc.Id | None
    motion: AnyMethod | None
    """The method, if the call is motion."""

    @property
    def size(self) -> int:
        """Roughly the bytes that it takes in memory."""
        return 64 + (len(self.line) if isinstance(self.line, bytes) else 0)


class Router(Protocol):
    """Looks methods up and serves calls. `find` and `serve` raise RpcError to refuse a call."""

    def find(self, name: str) -> AnyMethod: ...

    def serve(self, call: PeerCall) -> None:
        """Serve one call. The router passes any answer to `call.session.reply`, now or later."""

    def close(self) -> None: ...


class PeerSession:
    """One peer's session.

    `clock` gives the arrival time of input. A request for which `ignores` returns True is dropped
    with no reply.

    A router may pause and resume `input`, so that later lines wait for the answer to a call.
    """

    def __init__(
        self,
        limits: Limits,
        channel: PeerChannel,
        router: Router,
        clock: Callable[[], float] = time.monotonic,
        ignores: Callable[[rpc.Request], bool] = lambda _: False,
    ) -> None:
        self.input = CallQueue[_QueuedLine](
            self._serve_queued, self._on_queue_served, self._input_must_wait
        )
        self.last_input_at = clock()
        self.closed = False
        self.close_reason = ""
        self.hello: Hello | None = None
        self._limits = limits
        self._channel = channel
        self._router = router
        self._clock = clock
        self._ignores = ignores
        self._splitter = LineSplitter(limits.max_request_bytes)
        self._refusal_limiter = RateLimiter(per_s=1)
        self._queued_bytes = 0
        self._feeding = False
        self._uncongested_at = math.inf
        self._reported_dropped_calls = False

    @property
    def client_api(self) -> int | None:
        return self.hello.api_version if self.hello else None

    @property
    def congested(self) -> bool:
        return self._channel.unsent_bytes() > self._limits.congested_bytes

    @property
    def wants_input(self) -> bool:
        """False while the queue is full, unless the peer is not reading and so cannot empty it.

        Such a peer's later calls are dropped. They are still read, as one may be a halt.
        """
        not_reading = self.congested and self._clock() - self._uncongested_at >= NOT_READING_S
        return self._queued_bytes < MAX_QUEUED_BYTES or not_reading

    def feed(self, data: bytes, at: float | None = None) -> None:
        """Take the next bytes of a stream of lines. `at` is when they arrived, if not just now."""
        self._take_lines(self._splitter.feed(data), at)

    def receive(self, message: bytes) -> None:
        """Take one request, from a transport that has its own framing."""
        limit = self._limits.max_request_bytes
        self._take_lines([message if len(message) <= limit else TooLong(limit)], None)

    def submit(self, request: rpc.Request, at: float | None = None) -> None:
        """Serve a request that is already parsed."""
        if self.closed or self._ignores(request):
            return
        try:
            method = self._router.find(request.method)
            if request.id is None and not method.notifiable:
                raise RpcError(Code.INVALID_REQUEST, f"{method.name} needs an id")
            if method is HELLO:
                hello = HELLO.decode_params(request.params)
                result = HELLO.encode_result(welcome(hello))
                self.hello = hello
                self.reply(request.id, result)
            else:
                at = self._clock() if at is None else at
                self._router.serve(PeerCall(self, request.id, method, request.params, at))
        except RpcError as error:
            unknown = error.code == Code.METHOD_NOT_FOUND
            self.reply(request.id, with_versions(error, self.client_api) if unknown else error)

    def reply(self, request_id: rpc.Id | None, outcome: bytes | RpcError) -> None:
        """Answer a call with its JSON-encoded result, or with an error."""
        if not isinstance(outcome, RpcError):
            if request_id is not None:
                self._write(rpc.result_line(request_id, outcome), request_id)
        elif request_id is not None:
            self.send_error(request_id, outcome)
        elif not self._limits.reports_refused_notifications:
            _drops.count("refused notifications")
        elif self._refusal_limiter.allow(self._clock()):
            self.send_error(None, outcome)

    def cancel(self, request_id: rpc.Id | None, method: AnyMethod, why: str) -> None:
        """Answer a call that has been taken out of a queue."""
        if request_id is None:
            return
        if self._channel.unsent_bytes() > MAX_UNSENT_BYTES / 2:  # Leave room for urgent answers.
            self._drop_call()
        else:
            self.send_error(request_id, RpcError(Code.BUSY, f"{method.name} was not done: {why}"))

    def send_error(self, request_id: rpc.Id | None, error: RpcError) -> None:
        self._write(rpc.error_line(request_id, error), request_id)

    def send_event(self, name: str, params: bytes) -> None:
        if self.congested:
            _drops.count("events for a slow reader")
        else:
            self._write(rpc.request_line(None, name, params), None)

    def close(self, reason: str = "") -> None:
        """Serve and send nothing more."""
        if not self.closed:
            self.closed = True
            self.close_reason = reason
            self.input.waiting.clear()
            self._router.close()

    def _take_lines(self, lines: list[bytes | TooLong], at: float | None) -> None:
        self.last_input_at = self._clock()
        drop = self._queued_bytes >= MAX_QUEUED_BYTES and self.wants_input
        self._feeding = True
        for line in lines:
            if not self.closed:
                self._take_line(line, self.last_input_at if at is None else at, drop=drop)
        self._shed_old_motion()
        self._feeding = False
        self.input.run()

    def _take_line(self, line: bytes | TooLong, at: float, *, drop: bool) -> None:
        request = rpc.parse_request(line)
        if self.input.would_start:
            self._serve(request, line, at)
            return
        method = self._method_of(request)
        if method and method.urgent:
            cancelled = self.input.remove(lambda each: each.motion is not None)
            self._serve(request, line, at)
            for each in cancelled:
                self._cancel_queued(each, f"your {method.name} cancelled it")
        elif drop:
            self._drop_call()
        else:
            params = request.params if isinstance(request, rpc.Request) else None
            motion = method if method and method.is_motion(params) else None
            self.input.waiting.append(_QueuedLine(line, at, request.id, motion))
            self._queued_bytes += self.input.waiting[-1].size

    def _shed_old_motion(self) -> None:
        """Make room in a full queue, or a halt behind a flood of moves would not be read."""
        waiting = self.input.waiting
        while self._queued_bytes >= MAX_QUEUED_BYTES:
            oldest = next((each for each in waiting if each.motion), None)
            if oldest is None:
                return
            waiting.remove(oldest)
            self._cancel_queued(oldest, "too many later calls are waiting")

    def _cancel_queued(self, queued: _QueuedLine, why: str) -> None:
        self._queued_bytes -= queued.size
        if queued.motion:
            self.cancel(queued.id, queued.motion, why)

    def _method_of(self, request: rpc.Request | rpc.Malformed) -> AnyMethod | None:
        try:
            return self._router.find(request.method) if isinstance(request, rpc.Request) else None
        except RpcError:
            return None

    def _drop_call(self) -> None:
        _drops.count("calls from a peer that is not reading")
        if not self._reported_dropped_calls:
            self._reported_dropped_calls = True
            message = "calls are being dropped, as their answers are not being read"
            self.send_error(None, RpcError(Code.BUSY, message))

    def _input_must_wait(self) -> bool:
        return self._limits.max_unsent_bytes is None and self.congested

    def _on_queue_served(self) -> None:
        if not self._feeding:
            self._channel.on_input_served()

    def _serve_queued(self, queued: _QueuedLine) -> None:
        self._queued_bytes -= queued.size
        self._serve(rpc.parse_request(queued.line), queued.line, queued.at)

    def _serve(
        self, request: rpc.Request | rpc.Malformed, line: bytes | TooLong, at: float
    ) -> None:
        if isinstance(request, rpc.Request):
            self.submit(request, at)
        elif self._limits.disconnects_on_corrupt_line and _is_corrupt(line):
            self._channel.disconnect(request.error)
        else:
            self.send_error(request.id, request.error)

    def _write(self, line: bytes, request_id: rpc.Id | None) -> None:
        if self.closed:
            return
        limits = self._limits
        if len(line) > limits.max_reply_bytes:
            message = limits.oversize_reply.format(limit=limits.max_reply_bytes)
            line = rpc.error_line(request_id, RpcError(Code.INTERNAL, message))
        unsent_bytes = self._channel.unsent_bytes()
        if unsent_bytes <= limits.congested_bytes:
            self._uncongested_at = self._clock()
            self._reported_dropped_calls = False
        if limits.max_unsent_bytes and unsent_bytes + len(line) > limits.max_unsent_bytes:
            self._channel.disconnect(RpcError(Code.BUSY, limits.overflow))
        elif unsent_bytes > MAX_UNSENT_BYTES:  # Only the answers to urgent calls can pile up.
            _drops.count("answers for a peer that is not reading")
        else:
            self._channel.write(line)


def _is_corrupt(line: bytes | TooLong) -> bool:
    """True if the line is too long, or has bytes that are not valid UTF-8."""
    return isinstance(line, TooLong) or line.decode(errors="ignore").encode() != line
