"""Measures the whole robot: all eight services, as `./dev sim` starts them.

Memory and CPU are those of the services' process trees, and leave out the simulator's world and
broker. Idle is standing, with the depth guard on and a flock joined. `load.py` has the full load.
"""

import time

import psutil

from protocols.system import DAEMONS
from tests.bench import loop_timing
from tests.bench.figure import Figure, cpu_s, pss_mb
from tests.bench.load import full_load
from tests.support.remote import RemoteDuck

IDLE_S = 10
MAX_PROCESSES = 26
MEMORY_TARGET_MB = 400
MEMORY_LIMIT_MB = 450


def trees(duck):
    """Each service's supervisor and workers."""
    mains = {daemon: psutil.Process(duck.pid(daemon=daemon)) for daemon in DAEMONS}
    return {daemon: [main, *main.children(recursive=True)] for daemon, main in mains.items()}


def measure():
    start = time.monotonic()
    with RemoteDuck.running(services=None, duck_timeout_s=None) as duck:
        ready_s = time.monotonic() - start
        time.sleep(3)  # On-demand workers from the start have exited by then.
        services = trees(duck)
        processes = [process for tree in services.values() for process in tree]
        used_s = cpu_s(processes)
        time.sleep(IDLE_S)
        cpu = 100 * (cpu_s(processes) - used_s) / IDLE_S
        memory = {daemon: pss_mb(tree) for daemon, tree in services.items()}
        with full_load(duck):
            time.sleep(3)
            loaded = loop_timing.watch(duck)
    shares = ", ".join(f"{daemon} {mb:.0f}" for daemon, mb in memory.items())
    yield Figure("Simulator start to `ready`, eight services", ready_s, "s", at_most=8)
    counts = ", ".join(f"{daemon} {len(tree)}" for daemon, tree in services.items())
    yield Figure("Whole robot, idle", len(processes), "processes", MAX_PROCESSES, beside=counts)
    shares += f"; the limit is {MEMORY_LIMIT_MB}"
    yield Figure(
        "Whole robot, idle", sum(memory.values()), "MB PSS", MEMORY_TARGET_MB, beside=shares
    )
    yield Figure("Whole robot, idle", cpu, "% of a core")
    yield from loaded.figures("full load")
