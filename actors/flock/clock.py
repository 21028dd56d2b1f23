"""The default clock for a flock's leases and timeouts. The simulator configures another."""

import time

from protocols.services import Layout


class Clock:
    """Returns seconds. Members' clocks must run at the same rate, but may have any origin."""

    def __init__(self, layout: Layout) -> None:
        pass

    def __call__(self) -> float:
        return time.monotonic()
