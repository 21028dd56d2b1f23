"""Runs an asyncio loop inside an actor, with no thread, for network and device I/O."""

import asyncio
import inspect
import math
import selectors
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import cached_property
from typing import Any

from thespian import actors as thespian

from actors.runtime.actor import Actor
from actors.runtime.dispatch import S
from actors.runtime.rpc_messages import Call
from actors.runtime.service_client import ServiceClient, ServiceSubscription
from protocols.actor_messages import Timer
from protocols.errors import RpcError
from protocols.method import AnyMethod, Method, P, R
from protocols.session import Peer

_SLICE_S = 0.005
"""How long a busy loop may run before the actor reads its messages again."""
_TIMER_SLACK_S = 0.0005


class _LoopDue(Timer):
    pass


class _YieldingSelector(selectors.EpollSelector):
    """Stops the loop instead of sleeping, and notes in `wake_at` when the loop must next run."""

    loop: asyncio.AbstractEventLoop
    slice_ends_at = 0.0
    wake_at = math.inf
    polling = True

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        events = super().select(0) if self.polling else []
        now = time.monotonic()
        busy = bool(events) or timeout == 0
        self.wake_at = now if busy else math.inf if timeout is None else now + timeout
        if not busy or now > self.slice_ends_at:
            self.loop.stop()
        return events


class AsyncioActor(Actor[S]):
    """An actor whose handlers run in an event loop. A `@serves` handler may be a coroutine.

    A coroutine may await network or device I/O, but never another actor or service. A coroutine
    may send messages directly, but a thread must use `loop.call_soon_threadsafe`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._selector = _YieldingSelector()
        self.loop = self._selector.loop = asyncio.SelectorEventLoop(self._selector)
        self._tasks: set[asyncio.Task[None]] = set()
        self._timers: set[float] = set()
        self._streams: dict[str, ServiceSubscription] = {}
        self.watch(self._selector.fileno(), lambda: None)

    @cached_property
    def services(self) -> ServiceClient:
        """Calls other services directly, unlike a plain Actor, which uses the socket actor."""
        return ServiceClient(self, self.launch.peer)

    def request(
        self,
        method: Method[P, R],
        params: P,
        on_reply: Callable[[R | RpcError], None],
        timeout_s: float | None = None,
    ) -> None:
        self.services.request(method, params, on_reply, timeout_s)

    def subscribe(
        self,
        method: Method[P, Any],
        params: P,
        on_event: Callable[[Any], None],
        peer: Peer | None = None,
    ) -> None:
        """With a `peer`, subscribe in that caller's name."""
        self.unsubscribe(method)
        services = ServiceClient(self, peer) if peer else self.services
        self._streams[method.name] = services.subscribe(method, params, on_event)

    def unsubscribe(self, method: AnyMethod) -> None:
        if subscription := self._streams.pop(method.name, None):
            subscription.cancel()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a coroutine. An exception that escapes it ends the actor."""
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.crash(error)

    def _receive(self, message: object) -> None:
        if self._exiting:
            return
        if isinstance(message, _LoopDue):
            self._timers.discard(message.at)
        elif not isinstance(message, thespian.WatchMessage) or len(self._watched) > 1:
            self.loop.call_soon(super()._receive, message)
        # Poll the sockets only when I/O or a timer woke the actor. If they were polled for every
        # message from another actor, a flood of socket input would delay each of those messages.
        self._selector.polling = isinstance(message, thespian.WatchMessage | _LoopDue)
        self._selector.slice_ends_at = time.monotonic() + _SLICE_S
        self.loop.run_forever()
        # A timer cannot be cancelled, so set a new one only if the loop must run
        # before the earliest timer that is already set.
        wake_at = self._selector.wake_at
        if wake_at < min(self._timers, default=math.inf) - _TIMER_SLACK_S:
            self._timers.add(wake_at)
            self.set_timer(_LoopDue(wake_at))

    def _answer_with_result(self, call: Call[Any], result: object) -> None:
        if inspect.isawaitable(result):
            self.spawn(self._answer_when_done(call, result))
        else:
            super()._answer_with_result(call, result)

    async def _answer_when_done(self, call: Call[Any], result: Awaitable[object]) -> None:
        try:
            super()._answer_with_result(call, await result)
        except Exception as error:
            self._answer_with_error(call, error)
