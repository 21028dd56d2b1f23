"""The clock that a flock's leases and time-outs run on."""

import time

from protocols.services import Layout


class Clock:
    """Seconds from any origin. It need only run at the rate of the other members' clocks."""

    def __init__(self, layout: Layout) -> None:
        pass

    def __call__(self) -> float:
        return time.monotonic()
