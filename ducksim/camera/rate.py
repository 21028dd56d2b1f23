"""The steady beat of a device."""

import threading
import time


class Pace:
    def __init__(self, period_s: float) -> None:
        self._period_s, self._due_at = period_s, time.monotonic()

    def wait(self) -> None:
        """Block this thread until the next beat. Beats that were missed are not made up."""
        now = time.monotonic()
        threading.Event().wait(self._due_at - now)
        self._due_at = max(self._due_at, now - self._period_s / 2) + self._period_s
