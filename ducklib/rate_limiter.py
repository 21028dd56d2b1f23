"""A token-bucket rate limiter. The caller passes in the current time."""

import math


class RateLimiter:
    """Allows `per_s` events a second on average, and up to `burst` of them at once."""

    def __init__(self, per_s: float, burst: float = 1) -> None:
        self._interval_s = 1 / per_s
        self._burst_s = (burst - 1) / per_s
        self._full_at = -math.inf

    def allow(self, now: float) -> bool:
        """Take a token. False if there is none."""
        if now < self._full_at - self._burst_s:
            return False
        self._full_at = max(self._full_at, now) + self._interval_s
        return True

    def empty(self, now: float) -> None:
        """Discard every token, so that the next event must wait a whole interval."""
        self._full_at = now + self._interval_s + self._burst_s
