"""Dispatches messages by type and calls by method name, and sends answers and events back."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

from actors.runtime.launch_context import Launch
from actors.runtime.rpc_messages import Call, Caller, Publish, SubscribedEvents
from protocols import table
from protocols.actor_messages import Message, Reply, WorkerRequest
from protocols.errors import Code, RpcError
from protocols.method import AnyMethod, E, Effect, Event
from protocols.services import SOCKET_ROLE

S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., object])

_MARK = "_dispatch_key"

log = logging.getLogger(__name__)


def handles(kind: type) -> Callable[[F], F]:
    """Mark a method as the handler of one type of message."""
    return _marker(kind)


def serves(*methods: AnyMethod) -> Callable[[F], F]:
    """Mark a method as the handler of these JSON-RPC methods.

    The handler takes the Call, and returns the result or raises RpcError. A handler that returns
    None must call `answer` itself, now or later.
    """
    return _marker(*(method.name for method in methods))


def _marker(*keys: type | str) -> Callable[[F], F]:
    def mark(handler: F) -> F:
        setattr(handler, _MARK, (*getattr(handler, _MARK, ()), *keys))
        return handler

    return mark


class Handlers(ABC, Generic[S]):
    """The base of actors and of InlineHandlers. `S` is the type of the service's settings."""

    _table: ClassVar[dict[type | str, str]] = {}

    launch: Launch
    settings: S
    subscribed_events = frozenset[str]()
    """The names of the events that have a subscriber."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._table = {
            key: name
            for base in reversed(cls.__mro__)
            for name, member in vars(base).items()
            for key in getattr(member, _MARK, ())
        }

    @classmethod
    def methods(cls) -> frozenset[str]:
        return frozenset(key for key in cls._table if isinstance(key, str))

    def has_handler(self, method: str) -> bool:
        return method in self._table

    @abstractmethod
    def now(self) -> float:
        """Monotonic seconds, the same in every process."""

    @abstractmethod
    def send_after(self, delay_s: float, message: Message) -> None:
        """Deliver `message` to this actor after a delay. The timer cannot be cancelled."""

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
        """`subscribed_events` has changed."""

    def dispatch(self, message: object) -> bool:
        """Run the handler for a message. False if there is none."""
        name = self._table.get(type(message))
        if name is not None:
            getattr(self, name)(message)
        return name is not None

    def reply(self, request: WorkerRequest, outcome: object) -> None:
        """Answer another worker's `request_worker`, with a result or an RpcError."""
        if request.request_id is not None:
            self.tell(request.reply_role, Reply(request.request_id, outcome))

    def answer(self, call: Call[Any], outcome: object, trailer: bytes = b"") -> None:
        """Answer a client's call, with a result or an RpcError. A notification gets no answer."""
        if call.request_id is not None and not isinstance(outcome, RpcError):
            outcome = (table.METHODS[call.method].encode_result(outcome), trailer)
        self.reply(call, outcome)

    def publish(
        self, event: Event[E], params: E, *, to: Caller | None = None, at: float | None = None
    ) -> None:
        """Send an event to its subscribers, or to one caller. `at` is when its data was taken."""
        if to is not None or event.name in self.subscribed_events:
            at = self.now() if at is None else at
            connection = to.connection if to else None
            self.tell(SOCKET_ROLE, Publish(event.name, event.encode(params), at, connection))

    def _answer_with_result(self, call: Call[Any], result: object) -> None:
        if result is not None:
            self.answer(call, result)

    def _answer_with_error(self, call: Call[Any], error: Exception) -> None:
        if not isinstance(error, RpcError):
            log.error("%s failed", call.method, exc_info=error)
            message = f"{call.method} failed inside {self.launch.service.name}: see its log"
            error = RpcError(Code.INTERNAL, message)
        self.answer(call, error)

    @handles(Call)
    def _on_call(self, call: Call[Any]) -> None:
        method = table.METHODS[call.method]
        may_be_late = method.never_stale or method.effect is Effect.READS
        if not may_be_late and self.now() - call.at > method.timeout_s:
            # The caller has timed out by now, and would not expect the robot to act.
            message = f"{call.method} waited too long and was not done: try again"
            self.answer(call, RpcError(Code.INTERNAL, message))
            return
        try:
            self._answer_with_result(call, getattr(self, self._table[call.method])(call))
        except Exception as error:
            self._answer_with_error(call, error)

    @handles(SubscribedEvents)
    def _on_subscribed_events(self, subscribed: SubscribedEvents) -> None:
        self.subscribed_events = subscribed.events
        self.on_subscriptions_changed()
