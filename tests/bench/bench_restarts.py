"""Measures robotd's recovery from a killed or hung worker. The world does not wait or rescue.

The duck walks at full speed when each signal lands. The time is from the signal to a healthy answer
from the new worker. The deadman is timed from a driver's last command to the `t_ns` of the first
frame with a zero twist.
"""

import os
import signal
import time

from tests.bench.figure import Figure
from tests.support.simulation import Simulation
from tests.support.socket_client import ask
from tests.support.waiting import wait_for

KILLS = 5


def signal_worker(sim, role, number):
    """Seconds until healthy again, and whether the duck is on its feet 2 s later."""
    sim.reset()
    with sim.connect() as robotd:
        sim.drive(robotd, 1.5 + time.monotonic() % 0.25, vx=0.15)
        pid = sim.pid(role)
        start = time.monotonic()
        os.kill(pid, number)
        wait_for(lambda: sim.pid(role) != pid)
    wait_for(lambda: (ask(sim.socket(), "robot.health") or {}).get("healthy"))
    seconds = time.monotonic() - start
    sim.wait(2)
    return seconds, sim.truth()["upright"]


def deadman_ms(sim):
    with sim.connect() as robotd:
        sim.drive(robotd, 1, vx=0.15)
        last = time.monotonic()
        robotd.call("robot.move", vx=0.15)
        robotd.call("robot.subscribe")
        while any((frame := robotd.event("robot.state"))["move"]["applied"]):
            pass
    return (frame["t_ns"] / 1e9 - last) * 1000


def measure():
    with Simulation.running(duck_timeout_s=None) as sim:
        figures = [Figure("Last intent to a zero twist", deadman_ms(sim), "ms", at_most=600)]
        kills = []
        for _ in range(KILLS):
            kills.append(signal_worker(sim, "control", signal.SIGKILL))
            time.sleep(7)  # Kills any closer together would count as a crash loop.
        kills.append(signal_worker(sim, "socket", signal.SIGKILL))
        hangs = [signal_worker(sim, role, signal.SIGSTOP) for role in ("socket", "control")]
    return [
        *figures,
        Figure("Healthy again after SIGKILL, worst", max(s for s, _ in kills), "s", at_most=5),
        Figure("Healthy again after SIGSTOP, worst", max(s for s, _ in hangs), "s", at_most=5),
        Figure(
            "On its feet after SIGKILL while walking",
            [upright for _, upright in kills].count(True),
            f"of {len(kills)}",
            at_least=len(kills),
        ),
    ]
