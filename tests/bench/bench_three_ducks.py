"""Measures `./dev sim --ducks 3`: its start, and the world's clock while all three ducks walk."""

import contextlib
import time

import psutil

from tests.bench.figure import Figure, cpu_s
from tests.support.simulation import Simulation

DUCKS = 3
WALK_S = 15


def measure():
    start = time.monotonic()
    with (
        Simulation.running(services=None, ducks=DUCKS, duck_timeout_s=None) as sim,
        contextlib.ExitStack() as stack,
    ):
        ready_s = time.monotonic() - start
        drivers = [stack.enter_context(sim.connect(duck=n)) for n in range(1, DUCKS + 1)]
        time.sleep(3)  # On-demand workers from the start have exited by then.
        processes = sim.tree()
        used_s, world_began, began = cpu_s(processes), sim.time(), time.monotonic()
        while time.monotonic() < began + WALK_S:
            for driver in drivers:
                driver.notify("robot.move", vx=0.1, vyaw=0.8)
            time.sleep(0.1)
        took_s = time.monotonic() - began
        rate = (sim.time() - world_began) / took_s
        cores = (cpu_s(processes) - used_s) / took_s
    yield Figure("Start to `ready`, three ducks", ready_s, "s", at_most=8)
    beside = f"using {cores:.2f} of {psutil.cpu_count()} cores"
    yield Figure("World's time over real time", rate, "times", at_least=0.99, beside=beside)
