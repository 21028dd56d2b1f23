"""Slows the guessing of the PIN."""

import math
from dataclasses import dataclass

from protocols.errors import Code, RpcError

ATTEMPTS = 3
FIRST_LOCK_S = 30.0
LONGEST_LOCK_S = 900.0


@dataclass
class PinLockout:
    """One count for the whole robot, because a phone can take a new address whenever it likes."""

    failures: int = 0
    locked_until: float = -math.inf

    @property
    def attempts_remaining(self) -> int:
        return ATTEMPTS - self.failures % ATTEMPTS

    def check(self, now: float) -> None:
        if now < self.locked_until:
            wait_s = math.ceil(self.locked_until - now)
            raise RpcError(Code.BUSY, f"too many wrong PINs: try again in {wait_s} s")

    def succeed(self) -> None:
        self.failures = 0

    def fail(self, now: float) -> int:
        """Count a wrong PIN, and return how many attempts are left. At none, the lock begins."""
        remaining = self.attempts_remaining - 1
        if not remaining:
            doublings = min(self.failures // ATTEMPTS, 16)
            self.locked_until = now + min(FIRST_LOCK_S * 2**doublings, LONGEST_LOCK_S)
        self.failures += 1
        return remaining
