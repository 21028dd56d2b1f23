"""Estimates when input arrived, in a process that may have been stalled before it read it."""

BACKLOG_S = 0.1
"""Input that is read this soon after a stall is assumed to have arrived during the stall."""


class ArrivalClock:
    """Backdates input that may have waited in a socket while this process was stalled.

    The kernel does not timestamp a stream's bytes, so old input could be mistaken for fresh. A gap
    of over `longest_sleep_s` between calls to `stamp` counts as a stall. Input that is read just
    after a stall is dated to the start of the stall, so an old command counts as expired.
    """

    def __init__(self, longest_sleep_s: float, now: float) -> None:
        self._longest_sleep_s = longest_sleep_s
        self._awake_at = now
        self._stalled_at = now
        self._backlog_until = now

    def stamp(self, now: float) -> float:
        """Return the arrival time of input that is read now. Also call this at every wake-up."""
        if now - self._awake_at > self._longest_sleep_s:
            if self._awake_at >= self._backlog_until:
                self._stalled_at = self._awake_at
            self._backlog_until = now + BACKLOG_S
        self._awake_at = now
        return self._stalled_at if now < self._backlog_until else now
