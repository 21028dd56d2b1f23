"""The loop's schedule, and how well it is being kept."""

import math
from collections import deque

_WINDOW_S = 1.0
_FEWEST_TICKS = 10


class RateKeeper:
    """Ticks fall on a fixed grid. One that is late is skipped, never bunched with the next."""

    def __init__(self, hz: float, start: float) -> None:
        self.ticks = 0
        self.missed = 0
        self._period_s = 1 / hz
        self._start = start
        self._beat = 0
        self._recent = deque[float]()

    @property
    def achieved_hz(self) -> float | None:
        if self.ticks < _FEWEST_TICKS:
            return None
        return (len(self._recent) - 1) / (self._recent[-1] - self._recent[0])

    @property
    def began_at(self) -> float:
        """When the last tick started."""
        return self._recent[-1]

    def next_deadline(self, began_at: float, now: float) -> float:
        """Count a tick that has just been worked, and say when the next is due."""
        self.ticks += 1
        self.missed += now - began_at > self._period_s
        self._recent.append(began_at)
        while len(self._recent) > 2 and began_at - self._recent[0] > _WINDOW_S:
            self._recent.popleft()
        self._beat = max(self._beat + 1, math.ceil((now - self._start) / self._period_s))
        return self._start + self._beat * self._period_s
