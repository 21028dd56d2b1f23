"""Decides whether a worker is hung, from the worker's answers to pings."""

START_TIMEOUT_S = 60.0


class Liveness:
    """Tracks the pings of one worker process.

    Silence is counted in unanswered pings and not in seconds. Otherwise, after a pause of the
    whole machine, every worker would look hung at once.
    """

    def __init__(self, ping_s: float, max_missed_pings: int) -> None:
        self._max_missed_pings = max_missed_pings
        self._pings_left = max(max_missed_pings, round(START_TIMEOUT_S / ping_s))
        self._ready_at: float | None = None
        self._answered_at = 0.0

    def on_answer(self, now: float) -> None:
        """Record an answer to a ping. The worker's "ready" message counts as its first answer."""
        if self._ready_at is None:
            self._ready_at = now
        self._answered_at = now
        self._pings_left = self._max_missed_pings

    def on_ping(self) -> None:
        self._pings_left -= 1

    @property
    def hung(self) -> bool:
        return self._pings_left < 0

    def working_period(self, died_at: float) -> tuple[float, float] | None:
        """When the worker became ready, and when it died or hung. None if it was never ready."""
        if self._ready_at is None:
            return None
        responsive = self._pings_left >= self._max_missed_pings - 1
        return self._ready_at, died_at if responsive else self._answered_at
