"""asyncio inside an actor, with no thread: for workers that wait on the outside world."""

import asyncio
import inspect
import math
import selectors
import time
from collections.abc import Awaitable, Coroutine
from typing import Any

from thespian import actors as thespian

from actors.runtime.actor import Actor
from actors.runtime.handlers import S
from actors.runtime.rpc_messages import Call
from protocols.messages import Message

_SLICE_S = 0.005


class _LoopDue(Message):
    at: float


class _YieldingSelector(selectors.EpollSelector):
    """Where asyncio would sleep, stops the loop and notes when it next wants to run."""

    loop: asyncio.AbstractEventLoop
    slice_ends_at = 0.0
    wake_at = math.inf
    polling = True

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        events, now = super().select(0) if self.polling else [], time.monotonic()
        busy = bool(events) or timeout == 0
        self.wake_at = now if busy else math.inf if timeout is None else now + timeout
        if not busy or now > self.slice_ends_at:
            self.loop.stop()
        return events


class AsyncioActor(Actor[S]):
    """Its handlers run inside an event loop, and a `@serves` handler may be a coroutine.

    Coroutines may send. Threads may not: they go through `loop.call_soon_threadsafe`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._selector = _YieldingSelector()
        self.loop = self._selector.loop = asyncio.SelectorEventLoop(self._selector)
        self._tasks: set[asyncio.Task[None]] = set()
        self._alarms: set[float] = set()
        self.watch(self._selector.fileno(), lambda: None)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a coroutine. As with a handler, an exception that escapes it ends the actor."""
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.crash(error)

    def _receive(self, message: object) -> None:
        if self._exiting:
            return
        if isinstance(message, _LoopDue):
            self._alarms.discard(message.at)
        elif not isinstance(message, thespian.WatchMessage) or len(self._watched) > 1:
            self.loop.call_soon(super()._receive, message)
        # Mail reads no socket, or under a flood each message would wait for a batch of input.
        self._selector.polling = isinstance(message, thespian.WatchMessage | _LoopDue)
        self._selector.slice_ends_at = time.monotonic() + _SLICE_S
        self.loop.run_forever()
        # Wake-ups cannot be cancelled, so set one only if none is due about as soon.
        wake_at = self._selector.wake_at
        if wake_at < min(self._alarms, default=math.inf) - 0.0005:
            self._alarms.add(wake_at)
            self.send_after(wake_at - time.monotonic(), _LoopDue(wake_at))

    def _settle(self, call: Call[Any], result: object) -> None:
        if inspect.isawaitable(result):
            self.spawn(self._finish(call, result))
        else:
            super()._settle(call, result)

    async def _finish(self, call: Call[Any], result: Awaitable[object]) -> None:
        try:
            super()._settle(call, await result)
        except Exception as error:
            self._fail(call, error)
