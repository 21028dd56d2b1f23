"""Dispatch by message type and by method, and the verbs for calling and being called."""

import itertools
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

from actors.runtime.rpc_messages import (
    Answer,
    Call,
    Caller,
    Follow,
    Heard,
    Publish,
    Reply,
    Request,
    SubscribedEvents,
    Unfollow,
)
from actors.runtime.system import SOCKET_ROLE, Launch
from protocols import table
from protocols.errors import Code, RpcError, UnreachableError
from protocols.messages import Message
from protocols.method import AnyMethod, E, Event, Method, P, R

S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., object])

_MARK = "_dispatch_key"
_REPLY_GRACE_S = 1.0

log = logging.getLogger(__name__)


def handles(kind: type) -> Callable[[F], F]:
    """Mark a method as the handler of one type of message."""
    return _marker(kind)


def serves(*methods: AnyMethod) -> Callable[[F], F]:
    """Mark a method as the handler of rows of the method table.

    It takes the Call, and returns the result or raises RpcError. One that returns None has
    answered by itself, or will.
    """
    return _marker(*(method.name for method in methods))


def _marker(*keys: type | str) -> Callable[[F], F]:
    def mark(handler: F) -> F:
        setattr(handler, _MARK, (*getattr(handler, _MARK, ()), *keys))
        return handler

    return mark


class _Overdue(Message):
    ticket: int


class Handlers(ABC, Generic[S]):
    """What an actor and a desk have in common. `S` is the type of the service's settings."""

    _table: ClassVar[dict[type | str, str]] = {}

    role: str
    launch: Launch
    settings: S

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._table = {
            key: name
            for base in reversed(cls.__mro__)
            for name, member in vars(base).items()
            for key in getattr(member, _MARK, ())
        }

    def __init__(self) -> None:
        super().__init__()
        self.subscribed_events = frozenset[str]()
        self._tickets = itertools.count(time.monotonic_ns())  # Never a predecessor's.
        self._awaited: dict[int, Callable[[Any], None]] = {}
        self._followed: dict[str, tuple[Follow, Callable[[Any], None]]] = {}

    @classmethod
    def methods(cls) -> frozenset[str]:
        return frozenset(key for key in cls._table if isinstance(key, str))

    @abstractmethod
    def now(self) -> float:
        """Monotonic seconds, the same in every process."""

    @abstractmethod
    def send_after(self, delay_s: float, message: Message) -> None:
        """Receive `message` later. It cannot be cancelled."""

    @abstractmethod
    def tell(self, role: str, message: object) -> None:
        """Send to another worker of this service. If that one is down, the message is dropped."""

    def on_start(self) -> None:
        """Open devices and import heavy libraries here."""

    def on_worker_up(self, role: str) -> None:
        """Another worker became ready, for the first time or after a restart."""

    def on_worker_down(self, role: str) -> None:
        """Another worker ended."""

    def on_subscriptions_changed(self) -> None:
        """`self.subscribed_events`, the names of the events that have a subscriber, has changed."""

    def dispatch(self, message: object) -> bool:
        """Run the handler for a message. False if there is none."""
        name = self._table.get(type(message))
        if name is not None:
            getattr(self, name)(message)
        return name is not None

    def answer(self, call: Call[Any], outcome: object, trailer: bytes = b"") -> None:
        """Answer with a result or an RpcError. A notification takes no answer."""
        if call.ticket is not None:
            encode = table.METHODS[call.method].encode_result
            encoded = outcome if isinstance(outcome, RpcError) else encode(outcome)
            self.tell(SOCKET_ROLE, Answer(call.ticket, encoded, trailer))

    def publish(
        self, event: Event[E], params: E, *, to: Caller | None = None, at: float | None = None
    ) -> None:
        """Send an event to its subscribers, or to one caller. `at` is when it was true."""
        if to is not None or event.name in self.subscribed_events:
            at, connection = self.now() if at is None else at, to.connection if to else None
            self.tell(SOCKET_ROLE, Publish(event.name, event.encode(params), at, connection))

    def request(
        self,
        method: Method[P, R],
        params: P,
        then: Callable[[R | RpcError], None],
        timeout_s: float | None = None,
    ) -> None:
        """Call another service. `then` runs exactly once, with the result or the failure."""
        ticket, timeout_s = next(self._tickets), timeout_s or method.timeout_s
        self._awaited[ticket] = then
        self.tell(SOCKET_ROLE, Request(self.role, ticket, method.name, params, timeout_s))
        # The socket actor keeps the deadline, but it may die with the request in its hands.
        self.send_after(timeout_s + _REPLY_GRACE_S, _Overdue(ticket))

    def follow(self, method: Method[P, Any], params: P, hear: Callable[[Any], None]) -> None:
        """Stay subscribed to another service, through its restarts and our socket actor's.

        `hear` gets each subscription's result, then its events, then the RpcError that ends it.
        """
        follow = Follow(self.role, method.name, params)
        self._followed[method.name] = (follow, hear)
        self.tell(SOCKET_ROLE, follow)

    def unfollow(self, method: AnyMethod) -> None:
        if self._followed.pop(method.name, None):
            self.tell(SOCKET_ROLE, Unfollow(self.role, method.name))

    def _settle(self, call: Call[Any], result: object) -> None:
        if result is not None:
            self.answer(call, result)

    def _fail(self, call: Call[Any], error: Exception) -> None:
        if not isinstance(error, RpcError):
            log.error("%s failed", call.method, exc_info=error)
            message = f"{call.method} failed inside {self.launch.system.name}: see its log"
            error = RpcError(Code.INTERNAL, message)
        self.answer(call, error)

    @handles(Call)
    def _on_call(self, call: Call[Any]) -> None:
        method = table.METHODS[call.method]
        if self.now() - call.at > method.timeout_s and not method.never_stale:
            # Its caller has given up, and acting now would come as a surprise.
            message = f"{call.method} waited too long and was not done: try again"
            self.answer(call, RpcError(Code.INTERNAL, message))
            return
        try:
            self._settle(call, getattr(self, self._table[call.method])(call))
        except Exception as error:
            self._fail(call, error)

    @handles(SubscribedEvents)
    def _on_audience(self, audience: SubscribedEvents) -> None:
        self.subscribed_events = audience.events
        self.on_subscriptions_changed()

    @handles(Reply)
    def _on_reply(self, reply: Reply) -> None:
        if then := self._awaited.pop(reply.ticket, None):
            then(reply.outcome)

    @handles(_Overdue)
    def _on_overdue(self, overdue: _Overdue) -> None:
        error = UnreachableError(Code.INTERNAL, "the call was lost in a restart")
        self._on_reply(Reply(overdue.ticket, error))

    @handles(Heard)
    def _on_heard(self, heard: Heard) -> None:
        if followed := self._followed.get(heard.method):
            followed[1](heard.news)
