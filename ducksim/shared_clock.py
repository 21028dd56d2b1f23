"""Shares the physics engine's simulated time with flockd, through a memory-mapped file.

A busy host slows the physics. If flockd used the host's clock, its timeouts would expire
before a duck had had the simulated time to act.
"""

import mmap
import time
from pathlib import Path

from protocols.services import Layout


def map_world_time(world_root: Path) -> "memoryview[float]":
    """Map the simulated time, one float in seconds. The value survives a restart of the physics."""
    with (world_root / "world.time").open("a+b") as file:
        file.truncate(8)
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("d")


class Clock:
    """Runs at the simulation's rate. As on real robots, each duck's clock has its own origin."""

    def __init__(self, layout: Layout) -> None:
        self._world_time = map_world_time(layout.root.parent)
        self._origin = time.monotonic() - self._world_time[0]

    def __call__(self) -> float:
        return self._origin + self._world_time[0]
