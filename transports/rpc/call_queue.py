"""A queue whose items are started in order, and which can be paused while one is in progress."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class CallQueue(Generic[T]):
    """Passes each item of `waiting` to the `start` callback.

    If an item cannot finish at once, `start` must call `pause`. The code that later finishes the
    item must then call `resume`. The queue runs again once every `pause` has had its `resume`.

    Nothing starts while `is_blocked` returns True. `after_run` is called at the end of each `run`.
    """

    def __init__(
        self,
        start: Callable[[T], None],
        after_run: Callable[[], None],
        is_blocked: Callable[[], bool] = lambda: False,
    ) -> None:
        self.waiting = deque[T]()
        self._start = start
        self._after_run = after_run
        self._is_blocked = is_blocked
        self._pauses = 0
        self._running = False

    @property
    def idle(self) -> bool:
        return not self.waiting and not self._pauses

    @property
    def would_start(self) -> bool:
        """Whether a new item would start at once."""
        return self.idle and not self._is_blocked()

    def pause(self) -> None:
        self._pauses += 1

    def resume(self) -> None:
        self._pauses -= 1
        self.run()

    def remove(self, unwanted: Callable[[T], bool]) -> list[T]:
        """Take waiting items out of the queue, and return them."""
        removed = list(filter(unwanted, self.waiting))
        if removed:
            self.waiting = deque(item for item in self.waiting if not unwanted(item))
        return removed

    def run(self) -> None:
        """Start waiting items. Call this after adding one, or when `is_blocked` turns False."""
        if self._running:
            return
        self._running = True
        try:
            while self.waiting and not self._pauses and not self._is_blocked():
                self._start(self.waiting.popleft())
        finally:
            self._running = False
        self._after_run()
