"""When a worker counts as hung, and when a dead one is started again."""

from actors.runtime.lifecycle_messages import RestartInfo

BACK_OFF_S = (0.0, 0.1, 0.4, 1.0, 2.0, 4.0)
STEADY_S = 10.0
START_ALLOWANCE_S = 60.0


class RestartPolicy:
    """The record of one role, across its restarts.

    Silence is counted in unanswered pings, not in seconds: after a pause of the whole machine,
    the clock would condemn every worker at once.
    """

    def __init__(self, ping_s: float, max_missed_pings: int) -> None:
        self.memento: object = None
        self._patience_pings = max_missed_pings
        self._start_pings = max(max_missed_pings, round(START_ALLOWANCE_S / ping_s))
        self._pings_left = self._start_pings
        self._ready_at: float | None = None
        self._last_alive_at = 0.0
        self._crashes = 0

    @property
    def predecessor(self) -> RestartInfo | None:
        if not self._crashes:
            return None
        return RestartInfo(self._last_alive_at, self._crashes, self.memento)

    def started(self) -> None:
        self._pings_left, self._ready_at = self._start_pings, None

    def ready(self, now: float) -> None:
        self._ready_at = now
        self.answered(now)

    def answered(self, now: float) -> None:
        self._pings_left, self._last_alive_at = self._patience_pings, now

    def pinged(self) -> bool:
        """Count a ping. True once the worker has ignored too many."""
        self._pings_left -= 1
        return self._pings_left < 0

    def died(self, now: float) -> float | None:
        """Seconds to wait before the restart, or None to give up."""
        if self._ready_at is not None:
            if self._pings_left >= self._patience_pings - 1:  # It was not hung, so it ran till now.
                self._last_alive_at = now
            if self._last_alive_at - self._ready_at >= STEADY_S:
                self._crashes = 0
        self._crashes += 1
        return BACK_OFF_S[self._crashes - 1] if self._crashes <= len(BACK_OFF_S) else None
