"""Measures the whole robot: all eight services, as `./dev sim` starts them.

Memory, CPU and wake-ups are those of the services' process trees, and leave out the simulator's
world and broker. Idle is standing, with a depth sensor fitted and a flock joined, once padd and
tofd have exited. They are given 3 s for that here, instead of a minute. Then a gamepad connects,
and a network client drives under the depth guard. `load.py` has the full load.
"""

import time

import psutil

from ducklib.idle_service import is_idle
from protocols.services import PADD, SERVICES, TOFD
from tests.bench import loop_timing
from tests.bench.figure import Figure, cpu_s, pss_mb, wakeups
from tests.bench.load import full_load
from tests.support.gamepad import Gamepad
from tests.support.remote import RemoteDuck
from tests.support.waiting import wait_for

IDLE_S = 10
MAX_PROCESSES = 19


def trees(duck):
    """Each running service's supervisor and workers."""
    running = [name for name, row in SERVICES.items() if not is_idle(duck.layout(), row)]
    mains = {daemon: psutil.Process(duck.pid(daemon=daemon)) for daemon in running}
    return {daemon: [main, *main.children(recursive=True)] for daemon, main in mains.items()}


def measure():
    start = time.monotonic()
    with RemoteDuck.running(services=None, duck_timeout_s=None, idle_s=3) as duck:
        ready_s = time.monotonic() - start
        wait_for(lambda: all(is_idle(duck.layout(), each) for each in (PADD, TOFD)), "both to exit")
        figures = [*_idle(trees(duck))]
        with Gamepad(duck.layout()):
            figures += _with_pad_and_depth(duck)
            with full_load(duck):
                time.sleep(3)
                loaded = loop_timing.watch(duck)
    yield Figure("Simulator start to `ready`, eight services", ready_s, "s", at_most=8)
    yield from figures
    yield from loaded.figures("full load")


def _idle(services):
    def counts():
        return {name: (cpu_s(tree), wakeups(tree)) for name, tree in services.items()}

    before = counts()
    time.sleep(IDLE_S)
    after = counts()
    cpu = {name: 100 * (after[name][0] - before[name][0]) / IDLE_S for name in services}
    woken = {name: (after[name][1] - before[name][1]) / IDLE_S for name in services}
    processes = {name: len(tree) for name, tree in services.items()}
    yield _total("Whole robot, idle", processes, "processes", MAX_PROCESSES)
    yield _total("Whole robot, idle", _memory(services), "MB PSS", 350)
    yield _total("Whole robot, standing", cpu, "% of a core", 10)
    yield _total("Idle wake-ups, with nobody driving", woken, "a second", 150)


def _with_pad_and_depth(duck):
    wait_for(lambda: "reason" not in duck.call("pad.input", PADD), "padd to find the pad")
    with duck.connect() as driver:
        driver.call("peer.declare", rank="network", name="bench")
        asked_at = time.monotonic()
        while "depth" in driver.call("robot.move", vx=0.1).get("limited_by", ()):
            time.sleep(0.05)
        waited_s = time.monotonic() - asked_at
        duck.drive(driver, 3, vx=0.1)
        memory = _memory(trees(duck))
    yield _total("Whole robot, with pad and depth in use", memory, "MB PSS", 400)
    yield Figure("A guarded driver's wait for an idle tofd", waited_s, "s")


def _memory(services):
    return {name: pss_mb(tree) for name, tree in services.items()}


def _total(name, by_service, unit, at_most):
    shares = ", ".join(f"{service} {value:.3g}" for service, value in by_service.items())
    return Figure(name, sum(by_service.values()), unit, at_most, beside=shares)
