"""Schedules the control loop's ticks, and measures the rate that it achieves."""

import math
from collections import deque

_WINDOW_S = 1.0
_MIN_TICKS_FOR_RATE = 10


class RateKeeper:
    """Ticks are due at multiples of the period. After an overrun, missed ones are skipped."""

    def __init__(self, hz: float, start: float) -> None:
        self.ticks = 0
        self.missed = 0
        self._period_s = 1 / hz
        self._start = start
        self._index = 0
        self._start_times = deque[float]()

    @property
    def achieved_hz(self) -> float | None:
        if self.ticks < _MIN_TICKS_FOR_RATE:
            return None
        return (len(self._start_times) - 1) / (self._start_times[-1] - self._start_times[0])

    @property
    def began_at(self) -> float:
        """When the last tick started."""
        return self._start_times[-1]

    def next_deadline(self, began_at: float, now: float) -> float:
        """Count the tick that has just finished, and return when the next is due."""
        self.ticks += 1
        if now - began_at > self._period_s:
            self.missed += 1
        self._start_times.append(began_at)
        while len(self._start_times) > 2 and began_at - self._start_times[0] > _WINDOW_S:
            self._start_times.popleft()
        self._index = max(self._index + 1, math.ceil((now - self._start) / self._period_s))
        return self._start + self._index * self._period_s
