"""Blocks PIN attempts for a growing time after repeated wrong ones, to slow down guessing."""

import math

from ducklib.backoff import Backoff
from protocols.errors import Code, RpcError

ATTEMPTS = 3
FIRST_LOCK_S = 30.0
LONGEST_LOCK_S = 900.0


class PinLockout:
    """Counts the attempts of all phones together, as a phone can change its Bluetooth address."""

    def __init__(self) -> None:
        self._attempts_remaining = ATTEMPTS
        self._locked_until = -math.inf
        self._backoff = Backoff(FIRST_LOCK_S, LONGEST_LOCK_S)

    def check(self, now: float) -> None:
        if now < self._locked_until:
            wait_s = math.ceil(self._locked_until - now)
            raise RpcError(Code.BUSY, f"too many wrong PINs: try again in {wait_s} s")

    def record_attempt(self, correct: bool, now: float) -> int:
        """Return how many attempts remain. Zero means that a lockout has begun."""
        remaining = ATTEMPTS if correct else self._attempts_remaining - 1
        if correct:
            self._backoff.reset()
        elif remaining == 0:
            self._locked_until = now + self._backoff.next_delay_s()
        self._attempts_remaining = remaining or ATTEMPTS
        return remaining
