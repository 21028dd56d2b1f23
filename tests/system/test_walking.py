"""The real robotd and the simulator, as processes."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.daemon import is_gone
from tests.support.simulation import BUNDLED_OR_SWEEP, Simulation
from tests.support.socket_client import ask
from tests.support.waiting import wait_for

# A worker's restart time depends on the host's load. `./dev bench restarts` measures it.
SLOW_RESTART_ALLOWED = {"robotd.toml": {"control": {"resume_within_ms": 30_000}}}


def walk(sim, seconds):
    start = sim.truth()["position"]
    with sim.connect() as robotd:
        sim.drive(robotd, seconds, vx=robotd.call("robot.policies")["default_speeds"][0])
    assert sim.truth()["upright"]
    return math.dist(start[:2], sim.truth()["position"][:2])


def wait_until_healthy(sim):
    def health():
        return ask(sim.socket(), "robot.health") or {}

    wait_for(lambda: health().get("healthy"), "robotd to be healthy")
    ticks = wait_for(lambda: health().get("control_loop"))["ticks"]
    wait_for(lambda: health().get("control_loop", {}).get("ticks", 0) > ticks, "a tick")


@pytest.mark.slow
@pytest.mark.parametrize("policies", BUNDLED_OR_SWEEP)
def test_it_walks_beside_two_busy_loops_and_stops_when_its_driver_goes_silent(root, policies):
    spin = [sys.executable, "-c", "while True: pass"]
    with Simulation(root, policies=policies) as sim, sim.connect() as robotd:
        loops = [subprocess.Popen(spin) for _ in range(2)]
        try:
            assert walk(sim, 3) >= 0.25
        finally:
            for loop in loops:
                loop.kill()
                loop.wait()
        wait_for(lambda: robotd.call("robot.move", vx=0.15)["accepted"])
        robotd.call("robot.subscribe")
        while "deadman" not in (move := robotd.event("robot.state")["move"]).get("limited_by", ()):
            pass
        assert (move["requested"], move["applied"]) == ([0.15, 0, 0], [0, 0, 0])
        _launcher, *daemons = sim.tree()  # The launcher holds the 3D view's port.
        assert not [each for process in daemons for each in process.net_connections("inet")]


@pytest.mark.sweep
@pytest.mark.parametrize("policies", ["bundled", "official-shaped"])
def test_robotd_outlives_the_death_or_hanging_of_each_worker_and_leaves_no_orphan(root, policies):
    with Simulation(
        root, settings=SLOW_RESTART_ALLOWED, duck_timeout_s=30, policies=policies
    ) as sim:
        for number in (signal.SIGKILL, signal.SIGSTOP):
            for role in ("control", "socket", "io"):
                pid = sim.pid(role)
                os.kill(pid, number)
                wait_for(lambda role=role, pid=pid: sim.pid(role) != pid, f"a new {role}")
                wait_until_healthy(sim)
            assert walk(sim, 2) > 0.08
        parent = psutil.Process(sim.pid())
        tree = parent.children(recursive=True)
        parent.kill()
        wait_for(lambda: all(map(is_gone, tree)), "robotd's workers to end")


@pytest.mark.sweep
def test_a_flood_that_outruns_the_socket_actor_does_not_get_it_killed_as_hung(root):
    burst = b'{"jsonrpc":"2.0","method":"robot.move","params":{"vyaw":0.3}}\n' * 100

    def flood(client):
        while time.monotonic() < until:
            client.sock.sendall(burst)
        return client.call("robot.mode")["mode"]

    with Simulation(root) as sim, contextlib.ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        watcher, *clients = (stack.enter_context(sim.connect()) for _ in range(4))
        watcher.call("robot.subscribe")
        pid = sim.pid("socket")
        until = time.monotonic() + 5
        assert list(pool.map(flood, clients)) == ["walk"] * 3
        assert sim.pid("socket") == pid


@pytest.mark.slow
def test_a_twist_that_waited_out_a_stalled_socket_actor_moves_nothing(root):
    with Simulation(root) as sim:

        def twists_after_a_stall():
            """None if the supervisor took the stall for a hang."""
            socket_actor = psutil.Process(sim.pid("socket"))
            with contextlib.suppress(OSError, psutil.NoSuchProcess), sim.connect() as late:
                late.call("robot.subscribe")
                socket_actor.suspend()
                late.notify("robot.move", vx=0.15)
                time.sleep(0.8)  # This is the stall, and it outlasts the deadman.
                socket_actor.resume()
                return [late.event("robot.state")["move"] for _ in range(50)]

        moves = wait_for(twists_after_a_stall)
        assert moves[-1]["requested"] == [0.15, 0, 0]
        assert not any(any(move["applied"]) for move in moves)


def test_two_drivers_see_one_holder_and_a_halt_outlives_robotd(root):
    with Simulation(root) as sim, sim.connect() as first, sim.connect() as second:
        assert ask(sim.socket(), "robot.remoteSessionActive") == {"active": False}
        first.call("peer.declare", rank="network", name="alice")
        second.call("peer.declare", rank="network", name="bob")
        assert ask(sim.socket(), "robot.remoteSessionActive") == {"active": True}

        def refusal():
            return first.call("robot.move", vx=0.1)["accepted"] and second.call("robot.move", vx=1)

        wait_for(lambda: "alice [network] has the legs" in str(refusal()))
        second.call("robot.subscribe")

        def holder():
            first.notify("robot.move", vx=0.1)
            return second.event("robot.state").get("holder")

        assert wait_for(holder) == {"rank": "network", "name": "alice"}
        second.notify("robot.halt")
        assert "halted by bob" in second.call("robot.init")["reason"]
        assert "audit: robot.halt by bob" in sim.log()
        pid = sim.pid()
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: sim.pid() != pid, "a new robotd")
        wait_until_healthy(sim)
        assert "halted by bob" in ask(sim.socket(), "robot.enable", on=True)["reason"]
        assert ask(sim.socket(), "robot.resume")["accepted"]
        assert ask(sim.socket(), "robot.enable", on=True)["accepted"]
