"""When a line entered the robot, as far as a process that may have been stalled can tell."""

BACKLOG_S = 0.1


class ArrivalClock:
    """The kernel does not date a stream's bytes, so what waited out a stall would pass for fresh.

    A process that is woken regularly knows a stall by the gap. What it reads just after one is
    dated to the gap's start, and so an old twist is already past its deadman.
    """

    def __init__(self, longest_sleep_s: float, now: float) -> None:
        self._longest_sleep_s = longest_sleep_s
        self._awake_at = self._stalled_at = self._backlog_until = now

    def stamp(self, now: float) -> float:
        """Call it at every wake-up as well as for every read."""
        if now - self._awake_at > self._longest_sleep_s:
            if self._awake_at >= self._backlog_until:
                self._stalled_at = self._awake_at
            self._backlog_until = now + BACKLOG_S
        self._awake_at = now
        return self._stalled_at if now < self._backlog_until else now
