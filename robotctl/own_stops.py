"""Lets a client's stop end the motion that the same client's other tasks or threads ask for.

robotd cannot do this alone: it takes a twist that follows the caller's own stop for a new order.
"""

import contextlib
from collections.abc import Callable, Iterator

from protocols.errors import Code
from protocols.robot import HALT, Refusal
from robotctl.errors import RefusedError


class OwnStops:
    def __init__(self) -> None:
        self._unanswered: list[str] = []
        self._count = 0
        self._latest = ""

    @contextlib.contextmanager
    def sending(self, method_name: str) -> Iterator[None]:
        """Wraps the call of an urgent method. It ends motion even if the call fails."""
        self._latest = method_name
        self._unanswered.append(method_name)
        self._count += 1
        try:
            yield
        finally:
            self._unanswered.remove(method_name)

    def watch(self) -> Callable[[], None]:
        """Call this as a motion begins. The function that it returns raises once it must end.

        A motion that begins before a stop is answered ends too, as it may be a task that was
        created before the stop.
        """
        count = self._count
        began_during_stop = bool(self._unanswered)

        def raise_if_stopped() -> None:
            if began_during_stop or self._count != count:
                message = f"stopped by this client's own {self._latest}"
                cause = Refusal.HALTED if self._latest == HALT.name else Refusal.STOPPED
                raise RefusedError(Code.BUSY, message, cause)

        return raise_if_stopped
