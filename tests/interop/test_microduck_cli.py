"""microduck-cli, as released, against the simulator. The ground truth checks each command."""

import json

import pytest

from tests.interop.sandboxed_client import (
    SandboxedClient,
    assert_kicks,
    distance,
    finish_move,
    height,
    repeat_until,
)
from tests.support.simulation import Simulation
from tests.support.socket_client import ask
from tests.support.third_party import install
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def sim(root, program):
    with Simulation(root) as simulation:
        yield simulation


@pytest.fixture
def program():
    return install("microduck", "microduck-cli==0.9.7", python="3.12")


@pytest.fixture
def microduck(program, sim, root):
    client = SandboxedClient(program, sim.socket(), root)  # It needs a home with a short path.
    return lambda line, **expected: client.run(*line.split(), "--socket", sim.socket(), **expected)


def enabled(sim):
    return ask(sim.socket(), "robot.policies")["enabled"]


def test_it_reads_drives_sits_and_kicks(sim, microduck):
    assert "68" in microduck("duck version")
    assert "healthy" in microduck("duck health")
    assert len(microduck("duck monitor --frames 2 --json").splitlines()) == 2
    assert "walk" in microduck("duck mode")
    assert "no roller policy" in microduck("duck mode --set roller --apply", status=2)
    assert "kick_left" in json.dumps(json.loads(microduck("policy list --json")))

    before = len(sim.world("sounds")["sounds"])
    microduck("duck quack")
    wait_for(lambda: len(sim.world("sounds")["sounds"]) > before, "a quack")

    start = sim.truth()
    move = "duck move --vx 0.1 --duration 0.5 --apply"
    repeat_until(lambda: microduck(move), lambda: distance(sim, start) > 0.05)
    microduck("duck stop")
    finish_move(sim)

    assert_kicks(sim, lambda: microduck("duck do kick-left --apply"))

    microduck("duck look --x 1 --y 0.5 --apply")
    wait_for(lambda: sim.world("scene")["ducks"]["duck-1"]["joints"][7] > 0.3, "the head to turn")
    microduck("duck look --x 1 --apply")

    microduck("duck do sit --apply")
    finish_move(sim)
    assert height(sim) < 0.07
    assert sim.truth()["upright"]


def test_it_powers_the_robot_down_and_up(sim, microduck):
    microduck("duck do sit --apply")
    finish_move(sim)
    microduck("duck enable --toggle --apply")
    assert not enabled(sim)
    microduck("duck relax --yes --apply")
    wait_for(lambda: not sim.truth()["torque"], "the torque to go")
    microduck("duck init --apply")
    wait_for(lambda: sim.truth()["torque"], "the torque to return")
    microduck("duck enable --apply")
    assert enabled(sim)

    microduck("duck relax --yes --apply")
    microduck("rules engine run --max-ticks 40 --apply")
    assert enabled(sim)
    wait_for(lambda: sim.truth()["upright"] and height(sim) > 0.1, "the duck to stand")
