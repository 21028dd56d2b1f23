"""Measures the servo driver alone: `read`, `write` and `condition` at 50 Hz, for 5 s a case.

The emulator answers instantly on a pty, from another thread. CPU time is that of the servo
driver's thread. The case with a silent servo uses the default timeout of 30 ms.
"""

import tempfile
import time
from pathlib import Path

from protocols.bus_faults import Silent
from tests.bench.figure import Figure, percentile
from tests.support.bus import TICK_S, BusRig

TICKS = 250


def _paced(fault=None, **settings):
    """Each tick's CPU and wall time, in ms."""
    with tempfile.TemporaryDirectory() as folder:
        rig = BusRig(pty=Path(folder) / "bus", **settings)
        rig.until(bool)
        if fault:
            rig.emulator.inject(fault)
        cpu_ms = []
        wall_ms = []
        for _ in range(TICKS):
            started = time.monotonic()
            cpu = time.thread_time()
            rig.tick()
            assert rig.bus.status.imu
            cpu_ms.append((time.thread_time() - cpu) * 1000)
            wall_ms.append((time.monotonic() - started) * 1000)
            time.sleep(max(0, started + TICK_S - time.monotonic()))
        rig.close()
    return cpu_ms, wall_ms


def measure():
    fast, _ = _paced()
    plain, _ = _paced(fast_sync_read=False)
    beside = f"plain sync read: {percentile(plain, 50):.2f} ms"
    yield Figure("Bus driver, median CPU a tick", percentile(fast, 50), "ms", beside=beside)
    _, wall_ms = _paced(Silent(joint="left_knee"))
    yield Figure("Bus tick with a silent servo, p99", percentile(wall_ms, 99), "ms", at_most=20)
