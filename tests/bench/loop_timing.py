"""Times ten seconds of robotd's loop, and of a process that only sleeps to absolute deadlines.

The rate is ticks over time from `robot.health`. CPU is the control actor's own time on a core.
Jitter is each period's distance from 20 ms; robotd's is from the `t_ns` of `robot.state`, which is
taken as a tick starts.
"""

import itertools
import json
import subprocess
import sys
from dataclasses import dataclass

import psutil

from tests.bench.figure import Figure, cpu_s, percentile, ratio
from tests.support.tick_count import TickCount

TICKS = 500
_SLEEPER = f"""
import time
start = time.monotonic()
for tick in range({TICKS}):
    if (wait := start + tick * 0.02 - time.monotonic()) > 0:
        time.sleep(wait)
        print(time.monotonic())
"""


@dataclass(frozen=True)
class Ticks:
    hz: float
    cpu_ms: float
    jitter_ms: list
    bare_jitter_ms: list

    def figures(self, name):
        ours, bare = percentile(self.jitter_ms, 99), percentile(self.bare_jitter_ms, 99)
        return [
            Figure(f"Loop rate, {name}", self.hz, "Hz", at_least=49.9),
            Figure(f"Control CPU a tick, {name}", self.cpu_ms, "ms", at_most=2),
            ratio(f"Tick jitter p99, {name}", ours, bare, "ms", "a bare sleeping loop", 1.2),
        ]


def _jitter_ms(times):
    return [abs(b - a - 0.02) * 1000 for a, b in itertools.pairwise(times)]


def watch(sim):
    control = [psutil.Process(sim.pid("control"))]
    with sim.connect() as client:

        def count():
            counted = TickCount.of(client.call("robot.health"))
            return counted.ticks, counted.at, cpu_s(control)

        client.call("robot.subscribe")
        client.event("robot.state")
        sleeper = subprocess.Popen([sys.executable, "-c", _SLEEPER], stdout=subprocess.PIPE)
        before = count()
        lines = [client.file.readline() for _ in range(TICKS)]
        ticks, seconds, cpu = (b - a for a, b in zip(before, count(), strict=True))
    ours = _jitter_ms([json.loads(line)["params"]["t_ns"] / 1e9 for line in lines])
    bare = _jitter_ms(map(float, sleeper.communicate()[0].split()))
    return Ticks(ticks / seconds, cpu / ticks * 1000, ours, bare)
