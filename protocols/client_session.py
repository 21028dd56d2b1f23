"""The client's side of one JSON-RPC connection, with no I/O.

A driver writes the lines from `take_output`, passes each line that it reads to `receive`, and
calls `check_deadlines` at `next_deadline`. When either raises, it calls `fail`.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from protocols import rpc
from protocols.errors import Code, RpcError
from protocols.line_splitter import TooLong
from protocols.method import AnyMethod, Method, P, R
from protocols.models import Params
from protocols.pending_requests import OnReply, PendingRequests


@dataclass(frozen=True)
class HandshakeCall:
    """A call that must succeed before anything else is sent: `hello` or `peer.declare`."""

    method: AnyMethod
    params: Params
    optional: bool = False
    """A service that does not have the method is accepted."""


class ClientSession:
    """`unreachable` makes an error from text such as "did not answer hello within 5 s"."""

    def __init__(
        self,
        unreachable: Callable[[str], RpcError],
        on_event: Callable[[rpc.Request], None],
        handshake: Sequence[HandshakeCall],
        now: float,
    ) -> None:
        self._unreachable = unreachable
        self._on_event = on_event
        self._pending = PendingRequests()
        self._output: list[bytes] = []
        self._handshake = deque(handshake)
        self._after_handshake: list[bytes] = []
        self._handshake_outcome: list[object] = []
        self._continue_handshake(now)

    def call(
        self,
        method: Method[P, R],
        params: P | None,
        on_reply: Callable[[R | RpcError], None],
        now: float,
        timeout_s: float | None = None,
    ) -> None:
        def decode(outcome: object) -> None:
            on_reply(_decode(method, outcome))

        encoded = method.encode_params(params)
        self.call_json(method.name, encoded, decode, now, timeout_s or method.timeout_s)

    def call_json(
        self, name: str, params: bytes, on_reply: OnReply, now: float, timeout_s: float
    ) -> None:
        """The same, with params and result unchecked."""
        request_id = self._pending.add(name, on_reply, now, timeout_s)
        self._send(rpc.request_line(request_id, name, params))

    def notify_json(self, name: str, params: bytes) -> None:
        self._send(rpc.request_line(None, name, params))

    def take_output(self) -> list[bytes]:
        lines, self._output = self._output, []
        return lines

    def receive(self, line: bytes | TooLong, now: float) -> None:
        """Raises an error that is about the connection, and not about one call."""
        message = rpc.parse_reply(line)
        if isinstance(message, rpc.Request):
            if message.method.endswith(".progress"):  # A time-out limits silence, not duration.
                self._pending.extend_deadlines(now)
            self._on_event(message)
        elif message.id is None and message.error:
            raise message.error
        else:
            self._pending.settle(message.id, message.error or message.result)
        if self._handshake_outcome:
            _check_handshake(self._handshake[0], self._handshake_outcome.pop())
            self._handshake.popleft()
            self._continue_handshake(now)

    @property
    def next_deadline(self) -> float:
        return self._pending.next_deadline

    def check_deadlines(self, now: float) -> None:
        """Raises if a call is overdue. A service answers in order, so later calls are stuck too."""
        for text in self._pending.overdue(now).values():
            raise self._unreachable(text)

    def fail(self, error: RpcError) -> None:
        """Fail every call that has no answer yet."""
        self._pending.fail(error)

    def _send(self, line: bytes) -> None:
        (self._after_handshake if self._handshake else self._output).append(line)

    def _continue_handshake(self, now: float) -> None:
        if not self._handshake:
            self._output += self._after_handshake
            self._after_handshake.clear()
            return
        method = self._handshake[0].method
        params = method.encode_params(self._handshake[0].params)
        on_reply = self._handshake_outcome.append
        request_id = self._pending.add(method.name, on_reply, now, method.timeout_s)
        self._output.append(rpc.request_line(request_id, method.name, params))


def _decode(method: Method[P, R], outcome: object) -> R | RpcError:
    try:
        return outcome if isinstance(outcome, RpcError) else method.decode_result(outcome)
    except RpcError as error:
        return error


def _check_handshake(call: HandshakeCall, outcome: object) -> None:
    if isinstance(outcome, RpcError) and not (
        call.optional and outcome.code == Code.METHOD_NOT_FOUND
    ):
        raise outcome
