"""The client's side of one JSON-RPC connection, with no I/O.

`ducklib.blocking_client` and `ducklib.asyncio_client` do the I/O. Each writes the lines from
`take_output`, passes every line that it reads to `receive`, and calls `check_deadlines` at
`next_deadline`. When `receive` or `check_deadlines` raises, the client must call `fail`.
"""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from pydantic import ValidationError

from protocols import rpc
from protocols.base_models import Params, explain
from protocols.errors import Code, RpcError, UnreachableError
from protocols.line_splitter import TooLong
from protocols.method import AnyMethod, E, Event, Method, P, R
from protocols.pending_requests import OnReply, PendingRequests
from protocols.session import API_VERSION, HELLO, Welcome, with_versions
from protocols.via_and_priority import Via

_SILENT_CALL_ID = 0  # Other calls count from 1.


class Server:
    """Describes the server at the other end of a connection, and builds errors that name it.

    `advice` says what to do when the server does not answer. `via` is the transport to it.
    """

    def __init__(
        self, name: str, advice: Callable[[], str] | None = None, via: Via = Via.LOCAL
    ) -> None:
        self.name = name
        self._advice = advice
        self._via = via

    def check_allowed(self, method: AnyMethod) -> None:
        """Raises if this transport may not carry the method.

        The client checks this itself, so that a password in the params is never sent.
        """
        if self._via not in method.via:
            advice = "do this on the robot, or by an ssh:// address"
            message = f"{method.name} is not available over the network: {advice}"
            raise RpcError(Code.METHOD_NOT_FOUND, message)

    def connect_failed(self, error: OSError) -> UnreachableError:
        if isinstance(error, PermissionError):
            message = f'you may not open {self.name}: join the "robot" group and log in again'
            return UnreachableError(Code.PERMISSION_DENIED, message)
        return self.lost(error)

    def lost(self, error: OSError) -> UnreachableError:
        return self.unreachable(f"is not reachable ({error.strerror or error})")

    def silent(self, event: Event[E], timeout_s: float | None) -> UnreachableError:
        return self.unreachable(f"sent no {event.name} for {timeout_s:g} s")

    def unreachable(self, what: str) -> UnreachableError:
        advice = f": {self._advice()}" if self._advice else ""
        return UnreachableError(Code.INTERNAL, f"{self.name} {what}{advice}")


class HandshakeCall(NamedTuple):
    """A call that must succeed before anything else is sent, such as `peer.declare`."""

    method: AnyMethod
    params: Params


class ClientSession:
    """Numbers the calls, matches replies to them, and tracks their deadlines.

    `unreachable` makes an error from text such as "did not answer hello within 5 s".
    """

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
        self._welcome: Welcome | None = None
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
    ) -> int:
        """Like `call`, but takes params that are already JSON, and does not validate the result.

        Returns the call's id.
        """
        if name == HELLO.name:
            on_reply = partial(self._on_welcome, on_reply)
        request_id = self._pending.add(name, on_reply, now, timeout_s)
        self._send(rpc.request_line(request_id, name, params))
        return request_id

    def abandon(self, request_id: int) -> None:
        """Forget a call that nobody waits for, or its deadline would fail the connection."""
        self._pending.settle(request_id, RpcError(Code.INTERNAL, "abandoned"))

    def call_silent(self, method: Method[P, R], params: P | None) -> None:
        """Call a method that replies only to refuse. `receive` raises that refusal."""
        self._send(rpc.request_line(_SILENT_CALL_ID, method.name, method.encode_params(params)))

    def notify_json(self, name: str, params: bytes) -> None:
        self._send(rpc.request_line(None, name, params))

    def take_output(self) -> list[bytes]:
        lines = self._output
        self._output = []
        return lines

    def receive(self, line: bytes | TooLong, now: float) -> None:
        """Raises if the whole connection has failed. One call's error goes to its `on_reply`."""
        message = rpc.parse_reply(line)
        if isinstance(message, rpc.Request):
            # A progress event shows that the server is working, so all pending timeouts restart.
            if message.method.endswith(".progress"):
                self._pending.extend_deadlines(now)
            self._on_event(message)
        elif message.error and message.id in (None, _SILENT_CALL_ID):
            raise message.error
        elif message.error and message.error.code == Code.METHOD_NOT_FOUND and self._welcome:
            # An older robot leaves the versions out of this error.
            error = with_versions(message.error, API_VERSION, self._welcome)
            self._pending.settle(message.id, error)
        else:
            self._pending.settle(message.id, message.error or message.result)
        if self._handshake_outcome:
            if isinstance(outcome := self._handshake_outcome.pop(), RpcError):
                raise outcome
            self._handshake.popleft()
            self._continue_handshake(now)

    @property
    def next_deadline(self) -> float:
        return self._pending.next_deadline

    def check_deadlines(self, now: float) -> None:
        """Raises if any call is overdue.

        That fails the whole connection: a service answers in order, so later calls are stuck too.
        """
        for text in self._pending.overdue(now).values():
            raise self._unreachable(text)

    def fail(self, error: RpcError) -> None:
        """Fail every call that has no answer yet."""
        self._pending.fail(error)

    def _on_welcome(self, on_reply: OnReply, outcome: object) -> None:
        if isinstance(welcome := _decode(HELLO, outcome), Welcome):
            self._welcome = welcome
        on_reply(outcome)

    def _send(self, line: bytes) -> None:
        (self._after_handshake if self._handshake else self._output).append(line)

    def _continue_handshake(self, now: float) -> None:
        if not self._handshake:
            self._output += self._after_handshake
            self._after_handshake.clear()
            return
        method, params = self._handshake[0]
        on_reply = self._handshake_outcome.append
        request_id = self._pending.add(method.name, on_reply, now, method.timeout_s)
        self._output.append(rpc.request_line(request_id, method.name, method.encode_params(params)))


def decode_event(event: Event[E], params: object) -> E:
    try:
        return event.decode(params)
    except ValidationError as error:
        raise RpcError(Code.INTERNAL, f"unreadable {event.name}: {explain(error)}") from None


@contextlib.contextmanager
def ignoring_unknown_method() -> Iterator[None]:
    """Suppresses the error of a server that does not have the method."""
    try:
        yield
    except RpcError as error:
        if error.code != Code.METHOD_NOT_FOUND:
            raise


def _decode(method: Method[P, R], outcome: object) -> R | RpcError:
    try:
        return outcome if isinstance(outcome, RpcError) else method.decode_result(outcome)
    except RpcError as error:
        return error
