"""Measures robotd's recovery from a killed or hung worker. The world does not wait or rescue.

The duck walks at full speed when each signal lands. The time is from the signal to a healthy answer
from the new worker. The deadman is timed from a driver's last command to the `t_ns` of the first
frame with a zero twist.

The board-like robot has the nine policies of `full_size_policies.py`. The time is from the kill
until a client has the first frame of a policy's tick, which is sent after that tick's goal write.
"""

import os
import signal
import statistics
import time

from tests.bench.board_like import board_like
from tests.bench.figure import Figure
from tests.bench.full_size_policies import full_size_set
from tests.support.simulation import Simulation
from tests.support.socket_client import ask
from tests.support.waiting import wait_for

KILLS = 5
STEADY_S = 11
"""A worker that is killed sooner than this after its start is restarted with a delay."""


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


def ms_to_balance_again(duck):
    with duck.connect() as robotd:
        robotd.call("robot.subscribe")
        robotd.event("robot.state")
        pid = duck.pid("control")
        time.sleep(time.monotonic() % 0.02)
        killed_at = time.monotonic()
        os.kill(pid, signal.SIGKILL)
        while (frame := robotd.event("robot.state"))["t_ns"] / 1e9 < killed_at:
            pass
        assert frame["policy"] == "walk", "the new control actor does not balance"
        return (time.monotonic() - killed_at) * 1000


def board_like_restarts():
    times_ms = []
    with full_size_set() as policies, board_like(policies) as duck:
        slots = duck.call("robot.policies")["slots"]
        assert sum(bool(slot["path"]) for slot in slots) == 8  # And the roller's crouch.
        for _ in range(KILLS):
            time.sleep(STEADY_S)
            times_ms.append(ms_to_balance_again(duck))
        duck.wait(2)
        stance = "on its feet" if duck.truth()["upright"] else "fallen"
    name = "Balancing again after SIGKILL, board-like with nine policies of 800 kB, worst"
    beside = f"median of {KILLS}: {statistics.median(times_ms):.0f} ms; {stance}"
    return Figure(name, max(times_ms), "ms", at_most=250, beside=beside)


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
        board_like_restarts(),
    ]
