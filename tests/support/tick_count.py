"""Measures the control loop's rate from `robot.health`, whose count may be 200 ms old."""

import time
from typing import NamedTuple


class TickCount(NamedTuple):
    ticks: int
    missed: int
    at: float
    """When the last counted tick ran."""

    @classmethod
    def of(cls, health):
        loop = health["control_loop"]
        at = time.monotonic() - loop["last_tick_age_ms"] / 1000
        return cls(loop["ticks"], loop["missed"], at)

    def hz_since(self, earlier):
        return (self.ticks - earlier.ticks) / (self.at - earlier.at)
