"""A pad, the real padd and the real robotd, on a simulated duck."""

import pytest

from protocols.services import PADD
from tests.support.gamepad import FORWARD, Gamepad
from tests.support.simulation import BUNDLED_OR_SWEEP, Simulation
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("gamepad")


@pytest.fixture(scope="module", params=BUNDLED_OR_SWEEP)
def sim(request):
    with Simulation.running(services=("robotd", "padd"), policies=request.param) as simulation:
        wait_for(lambda: "socket is ready" in simulation.log("padd"), "padd")
        yield simulation


@pytest.fixture
def reports(sim):
    """A subscription to `pad.input`, with the duck standing and no pad connected."""
    if state(sim)["policy"] == "sit":
        sim.reset()
    with sim.connect(PADD) as padd:
        wait_for(lambda: "reason" in padd.call("pad.input"), "the last test's pad to go")
        padd.events.clear()
        yield padd


def next_report(reports, kind):
    while (params := reports.event("pad.report"))["report"] != kind:
        pass
    return params


def state(sim):
    with sim.connect() as robotd:
        robotd.call("robot.subscribe")
        return robotd.event("robot.state")


def push_until_driving(sim, pad):
    """Centre the stick before each push: after a stall, padd ignores a stick that is held."""

    def driving():
        pad.set(ABS_Y=0)
        pad.set(ABS_Y=FORWARD)
        sim.wait(0.2)
        return state(sim)["move"]["requested"] == [0.4, 0, 0]

    wait_for(driving, "the pad to drive")


def test_a_pad_takes_the_duck_from_a_script_only_once_its_stick_moves(sim, reports):
    with sim.connect() as script, Gamepad(sim.layout()) as pad:
        assert next_report(reports, "attached")["device"]["name"] == "Simulated gamepad"
        pad.set(ABS_Y=900)
        frame = next_report(reports, "frame")
        assert frame["events"] == [{"kind": 3, "code": 1, "value": 900, "name": "ABS_Y"}]
        assert script.call("robot.move", vyaw=0.2)["accepted"]

        push_until_driving(sim, pad)
        assert "gamepad" in script.call("robot.move", vyaw=0.2)["reason"]

        pad.set(ABS_Y=0)
        wait_for(lambda: script.call("robot.move", vyaw=0.2)["accepted"], "the lease to lapse")


def test_losing_the_pad_stops_the_duck_and_its_return_does_not_restart_it(sim, reports):
    with Gamepad(sim.layout()) as pad:
        push_until_driving(sim, pad)
    assert next_report(reports, "detached")["why"] == "unplugged"
    wait_for(lambda: state(sim)["move"]["requested"] == [0, 0, 0], "a zero twist")

    with Gamepad(sim.layout(), ABS_Y=FORWARD) as pad:
        next_report(reports, "attached")
        pad.set(ABS_Y=FORWARD + 1)
        next_report(reports, "frame")
        sim.wait(0.3)
        assert state(sim)["move"]["requested"] == [0, 0, 0]

        push_until_driving(sim, pad)
        pad.set(SYN_DROPPED=0)
        while "after_drop" not in (frame := next_report(reports, "frame")):
            pass
        assert {"kind": 3, "code": 1, "value": FORWARD, "name": "ABS_Y"} in frame["events"]
        wait_for(lambda: state(sim)["move"]["requested"] == [0, 0, 0], "a zero twist")
    assert sim.truth()["upright"]


def test_the_a_button_sits_the_duck_down(sim, reports):
    with Gamepad(sim.layout()) as pad:
        next_report(reports, "attached")
        pad.tap("BTN_SOUTH")
        wait_for(lambda: state(sim)["policy"] == "sit", "the duck to sit")
