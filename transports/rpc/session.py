"""The server's side of one peer's JSON-RPC session. It does no I/O, so transports share it.

The session splits the peer's input into lines, then timestamps, queues and parses them. It answers
`hello`, and enforces the transport's limits on input and output. A `Router` serves all other calls.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from actors.runtime.drop_counter import DropCounter
from ducklib.rate_limiter import RateLimiter
from protocols import rpc
from protocols.errors import Code, RpcError
from protocols.line_splitter import LineSplitter, TooLong
from protocols.method import AnyMethod
from protocols.session import HELLO, welcome
from transports.rpc.call_queue import CallQueue
from transports.rpc.limits import Limits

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
        self.input = CallQueue[tuple[bytes | TooLong, float]](
            self._serve_line, channel.on_input_served, self._input_must_wait
        )
        self.closed = False
        self.close_reason = ""
        self._limits = limits
        self._channel = channel
        self._router = router
        self._clock = clock
        self._ignores = ignores
        self._splitter = LineSplitter(limits.max_request_bytes)
        self._refusal_limiter = RateLimiter(per_s=1)

    @property
    def congested(self) -> bool:
        return self._channel.unsent_bytes() > self._limits.congested_bytes

    def feed(self, data: bytes) -> None:
        """Take the next bytes of a stream of lines."""
        self._enqueue(self._splitter.feed(data))

    def receive(self, message: bytes) -> None:
        """Take one request, from a transport that has its own framing."""
        limit = self._limits.max_request_bytes
        self._enqueue([message if len(message) <= limit else TooLong(limit)])

    def submit(self, request: rpc.Request, at: float | None = None) -> None:
        """Serve a request that is already parsed."""
        if self.closed or self._ignores(request):
            return
        try:
            method = self._router.find(request.method)
            if request.id is None and not method.notifiable:
                raise RpcError(Code.INVALID_REQUEST, f"{method.name} needs an id")
            if method is HELLO:
                result = welcome(HELLO.decode_params(request.params))
                self.reply(request.id, HELLO.encode_result(result))
            else:
                at = self._clock() if at is None else at
                self._router.serve(PeerCall(self, request.id, method, request.params, at))
        except RpcError as error:
            self.reply(request.id, error)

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

    def _enqueue(self, lines: list[bytes | TooLong]) -> None:
        if not self.closed:
            at = self._clock()
            self.input.waiting.extend((line, at) for line in lines)
            self.input.run()

    def _input_must_wait(self) -> bool:
        return self._limits.max_unsent_bytes is None and self.congested

    def _serve_line(self, item: tuple[bytes | TooLong, float]) -> None:
        line, at = item
        request = rpc.parse_request(line)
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
        unsent_bytes = self._channel.unsent_bytes() + len(line)
        if limits.max_unsent_bytes is not None and unsent_bytes > limits.max_unsent_bytes:
            self._channel.disconnect(RpcError(Code.BUSY, limits.overflow))
        else:
            self._channel.write(line)


def _is_corrupt(line: bytes | TooLong) -> bool:
    """True if the line is too long, or has bytes that are not valid UTF-8."""
    return isinstance(line, TooLong) or line.decode(errors="ignore").encode() != line
