"""The default clock for a flock's leases and timeouts. The simulator configures another."""

import time

from protocols.services import Layout


class Clock:
    """Call it for the time in seconds. Robots' clocks must agree in rate, but not in origin."""

    def __init__(self, layout: Layout) -> None:
        pass

    def __call__(self) -> float:
        return time.monotonic()
