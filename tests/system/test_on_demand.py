"""padd and tofd exit when they are unused, and start again for whoever needs them."""

import threading

import psutil
import pytest

from ducklib.idle_service import is_idle
from protocols.services import CONFIGD, PADD, TOFD
from protocols.session import HELLO
from robotctl import Robot
from robotctl.address import LocalAddress
from robotctl.diagnosis import service_checks, snapshot
from tests.support.command_line import robotctl
from tests.support.gamepad import FORWARD, Gamepad
from tests.support.simulation import Simulation
from tests.support.socket_client import ask
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def await_idle(sim):
    wait_for(lambda: ask(sim.socket(), "robot.health")["depth_guard"].startswith("standby"))
    wait_for(lambda: all(is_idle(sim.layout(), each) for each in (PADD, TOFD)), "both to exit")


def starts(sim, daemon):
    return sim.log(daemon).count("starting service")


@pytest.mark.sweep
def test_the_client_waits_for_a_tofd_that_takes_longer_to_start_than_a_call_may_take(root):
    with Simulation(root, services=("robotd", "tofd"), idle_s=1) as sim:
        wait_for(lambda: is_idle(sim.layout(), TOFD), "tofd to exit")
        launcher = psutil.Process(sim.process.pid)
        launcher.suspend()  # It holds the socket, and would start tofd.
        threading.Timer(HELLO.timeout_s + 1, launcher.resume).start()
        with Robot(sim.root) as duck:
            assert duck.depth()


def test_idle_services_are_reported_as_well_and_start_for_a_pad_or_a_guarded_driver(root):
    with Simulation(root, services=("robotd", "configd", "padd", "tofd"), idle_s=1) as sim:
        await_idle(sim)

        def idle_units():
            return [u for u in ask(sim.socket(CONFIGD), "system.services") if u.get("idle")]

        assert [(u["unit"], u["state"]) for u in idle_units()] == [
            ("padd.service", "active"),
            ("tofd.service", "active"),
        ]
        before = starts(sim, "padd"), starts(sim, "tofd")
        assert "idle" in robotctl(sim.layout().root, "version").stdout
        assert (starts(sim, "padd"), starts(sim, "tofd")) == before

        with sim.connect() as driver:
            driver.call("peer.declare", rank="network", name="far away")
            assert driver.call("robot.move", vx=0.1)["limited_by"] == ["depth"]
            with Gamepad(sim.layout()) as pad, sim.connect() as watcher:
                wait_for(lambda: "limited_by" not in driver.call("robot.move", vx=0.1), "depth")
                wait_for(lambda: "is connected" in sim.log("padd"), "padd to find the pad")
                pad.set(ABS_Y=FORWARD)
                watcher.call("robot.subscribe")
                while watcher.event("robot.state").get("holder", {}).get("name") != "gamepad":
                    pass
                pad.set(ABS_Y=0)
                wait_for(lambda: is_idle(sim.layout(), TOFD), "tofd to exit")
                assert starts(sim, "padd") == before[0] + 1
        await_idle(sim)

        answers = snapshot.take(LocalAddress(sim.layout()), 30)
        says = {each.part: each.says for each in service_checks.examine(answers, sim.layout())}
        assert (says["padd"], says["tofd"]) == ("starts when it is needed",) * 2
        assert answers.depth.distance_mm
        assert is_idle(sim.layout(), PADD)
        assert "restarting it" not in sim.output

        (sim.layout().config / "padd.toml").write_text("not TOML")
        with Gamepad(sim.layout()):
            wait_for(lambda: sim.log("padd").count("cannot start") > 1, "padd to fail twice")
            assert "padd.service" not in [unit["unit"] for unit in idle_units()]
