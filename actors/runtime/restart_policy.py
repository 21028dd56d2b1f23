"""Decides when to restart a process that has died, and when to give up on it."""

from ducklib.backoff import Backoff


class RestartPolicy:
    """Restarts at once after a first crash, and with back-off after each further one.

    Running for `steady_s` resets the crash count. The policy gives up past `max_crashes`.
    """

    def __init__(self, backoff: Backoff, steady_s: float, max_crashes: int | None = None) -> None:
        self.crashes = 0
        self._backoff = backoff
        self._steady_s = steady_s
        self._max_crashes = max_crashes

    def delay_after_crash_s(self, ran_s: float) -> float | None:
        """How long to wait before the restart, or None to give up."""
        if ran_s >= self._steady_s:
            self.crashes = 0
            self._backoff.reset()
        self.crashes += 1
        if self._max_crashes is not None and self.crashes > self._max_crashes:
            return None
        return 0.0 if self.crashes == 1 else self._backoff.next_delay_s()
