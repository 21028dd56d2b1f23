"""Blocking, typed calls and event streams on one connection to one service."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

from pydantic import ValidationError

from protocols import rpc, session
from protocols.callers import Via
from protocols.errors import Code, RpcError, UnreachableError
from protocols.method import E, Event, Method, P, R
from protocols.models import explain
from robotctl.channel import Channel, NotAdmittedError


class RefusedError(RpcError):
    """The robot heard, and said no. The message says why: who is driving, for one."""


class Connection:
    """Raises RpcError, which is an UnreachableError if no answer came. Not for several threads.

    `name` says who is at the other end, and `advice` what to do if it does not answer. `via` is
    the transport, if it is not the service's own socket.
    """

    def __init__(
        self,
        dial: Callable[[], Channel],
        name: str,
        advice: Callable[[], str],
        via: Via = Via.LOCAL,
    ) -> None:
        self._name, self._advice, self._via = name, advice, via
        self._ids = itertools.count(1)
        self._listeners: dict[str, Callable[[object], None]] = {}
        try:
            self._channel = dial()
        except PermissionError as error:
            if via is not Via.LOCAL:
                raise self._lost(error) from None
            message = f'you may not open {name}: join the "robot" group and log in again'
            raise UnreachableError(Code.PERMISSION_DENIED, message) from None
        except OSError as error:
            raise self._lost(error) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def hello(self, timeout_s: float | None = None) -> session.Welcome | None:
        hello = session.Hello(api_version=session.API_VERSION)
        return self.call_if_known(session.HELLO, hello, timeout_s)

    def call_if_known(
        self, method: Method[P, R], params: P, timeout_s: float | None = None
    ) -> R | None:
        """None from a service that lacks the method, as upstream's tofd lacks `hello`."""
        try:
            return self.call(method, params, timeout_s=timeout_s)
        except RpcError as error:
            if error.code != Code.METHOD_NOT_FOUND:
                raise
            return None

    def on(self, event: Event[E], listener: Callable[[E], None]) -> None:
        """Hear these events whenever the connection is read: during a call, for one."""
        self._listeners[event.name] = lambda params: listener(decode_event(event, params))

    def call(
        self, method: Method[P, R], params: P | None = None, *, timeout_s: float | None = None
    ) -> R:
        """The time-out limits silence: each report of progress starts it again."""
        request_id, timeout_s = next(self._ids), timeout_s or method.timeout_s
        self._send(request_id, method, params)
        deadline = time.monotonic() + timeout_s
        while message := self._receive(deadline):
            if isinstance(message, rpc.Request):
                if message.method.endswith(".progress"):
                    deadline = time.monotonic() + timeout_s
            elif message.id == request_id:
                if message.error:
                    raise message.error
                return method.decode_result(message.result)
        raise self._unreachable(f"did not answer {method.name} within {timeout_s:g} s")

    def notify(self, method: Method[P, R], params: P | None = None) -> None:
        self._send(None, method, params)

    def subscribe(self, method: Method[P, R], params: P | None = None) -> R | None:
        """Start a stream. None from one that gives no answer: `events` raises its refusal."""
        if not method.silent:
            return self.call(method, params)
        self._send(0, method, params)
        return None

    def events(self, event: Event[E], timeout_s: float | None = None) -> Iterator[E]:
        """Each event as it comes. With `timeout_s`, a longer silence is an error."""
        while (heard := self.next_event(event, timeout_s)) is not None:
            yield heard
        raise self._unreachable(f"sent no {event.name} for {timeout_s:g} s")

    def next_event(self, event: Event[E], timeout_s: float | None) -> E | None:
        """None if none came in time."""
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        while message := self._receive(deadline):
            if isinstance(message, rpc.Request) and message.method == event.name:
                return decode_event(event, message.params)
        return None

    def _send(self, request_id: int | None, method: Method[P, Any], params: P | None) -> None:
        if self._via not in method.via:
            # The robot would refuse it too, but only after a password had crossed the network.
            message = f"{method.name} is not available over the network: do this on the robot"
            raise RpcError(Code.METHOD_NOT_FOUND, message)
        encoded = b"{}" if params is None else method.encode_params(params)
        try:
            self._channel.send(rpc.request_line(request_id, method.name, encoded))
        except OSError as error:
            # A service that turns a connection away says why before it hangs up.
            with contextlib.suppress(UnreachableError):
                self._receive(time.monotonic())
            raise self._lost(error) from None

    def _receive(self, deadline: float | None) -> rpc.Request | rpc.Response | None:
        try:
            line = self._channel.receive(None if deadline is None else deadline - time.monotonic())
        except OSError as error:
            raise self._lost(error) from None
        if line is None:
            return None
        message = rpc.parse_reply(line)
        if isinstance(message, rpc.Request):
            if listener := self._listeners.get(message.method):
                listener(message.params)
        elif message.error and not message.id:
            raise message.error  # It refuses the connection, or a silent subscription.
        return message

    def _lost(self, error: OSError) -> UnreachableError:
        if isinstance(error, NotAdmittedError):
            return UnreachableError(Code.PERMISSION_DENIED, f"{self._name} says: {error}")
        return self._unreachable(f"is not reachable ({error.strerror or error})")

    def _unreachable(self, what: str) -> UnreachableError:
        return UnreachableError(Code.INTERNAL, f"{self._name} {what}: {self._advice()}")


def decode_event(event: Event[E], params: object) -> E:
    try:
        return event.decode(params)
    except ValidationError as error:
        raise RpcError(Code.INTERNAL, f"unreadable {event.name}: {explain(error)}") from None
