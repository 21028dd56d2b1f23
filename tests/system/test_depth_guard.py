"""The real tofd and robotd, on a simulated duck that faces a wall."""

import os
import signal

import pytest

from ducksim.depth import fault_file
from ducksim.scenes import ARENA
from protocols.services import TOFD
from tests.support.simulation import Simulation
from tests.support.socket_client import ask
from tests.support.waiting import wait_for

ARENA_HALF_WIDTH = ARENA.floor.size[0] / 2


def guard(sim):
    return ask(sim.socket(), "robot.health")["depth_guard"]


def motion_while_driving(sim, driver, **twist):
    with sim.connect() as watcher:
        sim.drive(driver, 0.3, **twist)
        watcher.call("robot.subscribe")
        return watcher.event("robot.state")["move"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "policies", [pytest.param("bundled", marks=pytest.mark.sweep), "official-shaped"]
)
def test_a_network_driver_stops_short_of_a_wall_and_can_turn_and_back_away(root, policies):
    sim = Simulation(root, services=("robotd", "tofd"), policies=policies)
    with sim, sim.connect() as driver:
        driver.call("peer.declare", rank="network", name="far away")
        vx, _, vyaw = driver.call("robot.policies")["default_speeds"]
        sim.world("placeDuck", x=ARENA_HALF_WIDTH - 0.6, y=0.0)
        sim.wait_until_released()
        wait_for(lambda: guard(sim) == "clear", "the guard to arm")

        def stopped():
            sim.drive(driver, 0.3, vx=vx)
            return guard(sim).startswith("blocked: something is")

        wait_for(stopped, "the guard to see the wall", 120)
        sim.drive(driver, 0.5, vx=vx)
        wait_for(lambda: "depth" in motion_while_driving(sim, driver, vx=vx).get("limited_by", ()))
        short = sim.truth()
        assert short["upright"]
        assert 0.25 < ARENA_HALF_WIDTH - short["position"][0] < 0.45

        sim.drive(driver, 1, vx=-vx)
        assert sim.truth()["position"][0] < short["position"][0] - 0.03
        sim.drive(driver, 1.5, vyaw=vyaw)
        assert sim.truth()["yaw"] > short["yaw"] + 0.3
        assert sim.truth()["upright"]

        sim.world("placeDuck", x=0.0, y=-1.0)
        sim.wait_until_released()
        wait_for(lambda: guard(sim) == "clear", "open floor")
        fault_file(sim.layout(), "stale").touch()
        wait_for(lambda: guard(sim).startswith("stale"), "the sensor to be missed")
        fault_file(sim.layout(), "absent").touch()
        (sim.layout().runtime("tofd") / "sensor.json").unlink()  # Now only robotd remembers it.
        os.kill(sim.pid(daemon="tofd"), signal.SIGKILL)

        def says_none():
            answer = ask(sim.socket(TOFD), "tof.stream")
            return answer and "sensor" not in answer and "no depth sensor" in answer["unavailable"]

        wait_for(says_none, "a new tofd")
        wait_for(lambda: "depth" in motion_while_driving(sim, driver, vx=vx).get("limited_by", ()))
        assert motion_while_driving(sim, driver, vx=vx)["applied"][0] == 0
        wait_for(lambda: ask(sim.socket(), "robot.health")["healthy"], "the gate to pass")
