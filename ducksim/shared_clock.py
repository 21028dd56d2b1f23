"""The world's time, as a clock that a simulated duck can own.

A busy host slows the world. A flock that timed its leases by the host's clock would then see them
run out before a duck had taken its steps.
"""

import mmap
import time
from pathlib import Path

from protocols.services import Layout

_BYTES = 8


class SharedClock:
    """Seconds in a shared file, which carry on from where they were if the world restarts."""

    def __init__(self, world_root: Path) -> None:
        with (world_root / "world.time").open("a+b") as file:
            file.truncate(_BYTES)
            self._cell = memoryview(mmap.mmap(file.fileno(), _BYTES)).cast("d")

    @property
    def seconds(self) -> float:
        return self._cell[0]

    @seconds.setter
    def seconds(self, seconds: float) -> None:
        self._cell[0] = seconds


class Clock:
    """It runs at the world's rate from this machine's own origin, so no two ducks agree."""

    def __init__(self, layout: Layout) -> None:
        self._dial = SharedClock(layout.root.parent)
        self._origin = time.monotonic() - self._dial.seconds

    def __call__(self) -> float:
        return self._origin + self._dial.seconds
