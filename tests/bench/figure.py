"""A benchmark's result row, and the statistics that the benchmarks share."""

import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    """One row of the benchmark table."""

    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    beside: str = ""
    """What it was compared with, in the same run."""

    @property
    def target(self):
        if self.at_most is not None:
            return f"≤ {self.at_most:g}"
        return "" if self.at_least is None else f"≥ {self.at_least:g}"

    @property
    def missed(self):
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)


def ratio(name, ours, theirs, unit, rival, at_most):
    beside = f"{ours:.3g} {unit}; {rival}: {theirs:.3g} {unit}".replace(" ;", ";").strip()
    return Figure(name, round(ours / theirs, 2), "times", at_most=at_most, beside=beside)


def percentile(values, percent):
    return sorted(values)[min(len(values) - 1, int(len(values) * percent / 100))]


def pss_mb(processes):
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def cpu_s(processes):
    """CPU time from the kernel's schedstat, as psutil's clock ticks are too coarse."""
    total_ns = 0
    for process in processes:
        for thread in process.threads():
            with open(f"/proc/{process.pid}/task/{thread.id}/schedstat") as file:  # noqa: PTH123
                total_ns += int(file.read().split()[0])
    return total_ns / 1e9


def wakeups(processes):
    """How many times the processes' threads have gone to sleep of their own accord."""
    total = 0
    for process in processes:
        for status in Path(f"/proc/{process.pid}/task").glob("*/status"):
            total += int(
                re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status.read_text(), re.M)[1]
            )
    return total
