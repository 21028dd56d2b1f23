"""A pad, the real padd and the real robotd, on a simulated duck."""

import shutil
import tempfile
from pathlib import Path

import pytest

from protocols.services import PADD
from tests.support.gamepad import FORWARD, Gamepad
from tests.support.simulation import Simulation
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("gamepad")


@pytest.fixture(scope="module")
def sim():
    root = Path(tempfile.mkdtemp(prefix="dt-", dir="/tmp"))
    with Simulation(root, services=("robotd", "padd")) as simulation:
        wait_for(lambda: "gamepad is ready" in simulation.log("padd"), "padd")
        yield simulation
    shutil.rmtree(root)


@pytest.fixture
def tap(sim):
    with sim.connect(PADD) as wire:
        wait_for(lambda: "reason" in wire.call("pad.input"), "the last test's pad to go")
        wire.events.clear()
        yield wire


def report(tap, kind):
    while (params := tap.event("pad.report"))["report"] != kind:
        pass
    return params


def state(sim):
    with sim.connect() as robotd:
        robotd.call("robot.subscribe")
        return robotd.event("robot.state")


def push_until_driving(sim, pad):
    """Afresh each time, since padd disowns a held stick if a busy machine stalls it."""

    def driving():
        pad.set(ABS_Y=0)
        pad.set(ABS_Y=FORWARD)
        sim.wait(0.2)
        return state(sim)["move"]["requested"] == [0.3, 0, 0]

    wait_for(driving, "the pad to drive")


def test_a_pad_takes_the_duck_from_a_script_only_once_its_stick_moves(sim, tap):
    with sim.connect() as script, Gamepad(sim.layout()) as pad:
        assert report(tap, "attached")["device"]["name"] == "Simulated gamepad"
        pad.set(ABS_Y=900)
        frame = report(tap, "frame")
        assert frame["events"] == [{"kind": 3, "code": 1, "value": 900, "name": "ABS_Y"}]
        assert script.call("robot.move", vyaw=0.2)["accepted"]

        push_until_driving(sim, pad)
        assert "gamepad" in script.call("robot.move", vyaw=0.2)["reason"]

        pad.set(ABS_Y=0)
        wait_for(lambda: script.call("robot.move", vyaw=0.2)["accepted"], "the lease to lapse")


def test_losing_the_pad_stops_the_duck_and_its_return_does_not_restart_it(sim, tap):
    with Gamepad(sim.layout()) as pad:
        push_until_driving(sim, pad)
    assert report(tap, "detached")["why"] == "unplugged"
    wait_for(lambda: state(sim)["move"]["requested"] == [0, 0, 0], "a zero twist")

    with Gamepad(sim.layout(), ABS_Y=FORWARD) as pad:
        report(tap, "attached")
        pad.set(ABS_Y=FORWARD + 1)
        report(tap, "frame")
        sim.wait(0.3)
        assert state(sim)["move"]["requested"] == [0, 0, 0]

        push_until_driving(sim, pad)
        pad.set(SYN_DROPPED=0)
        while "after_drop" not in (frame := report(tap, "frame")):
            pass
        assert {"kind": 3, "code": 1, "value": FORWARD, "name": "ABS_Y"} in frame["events"]
        wait_for(lambda: state(sim)["move"]["requested"] == [0, 0, 0], "a zero twist")
    assert sim.truth()["upright"]


def test_a_sits_the_duck_down(sim, tap):
    with Gamepad(sim.layout()) as pad:
        report(tap, "attached")
        pad.tap("BTN_SOUTH")
        wait_for(lambda: state(sim)["policy"] == "sit", "the duck to sit")
