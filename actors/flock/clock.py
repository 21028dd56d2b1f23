"""The default clock for a flock's leases and timeouts. The simulator configures another."""

import time

from protocols.services import Layout


class Clock:
    """Calling an instance returns the time in seconds.

    The clocks of a flock's robots must run at the same rate, but need not show the same time.
    """

    def __init__(self, layout: Layout) -> None:
        pass

    def __call__(self) -> float:
        return time.monotonic()
