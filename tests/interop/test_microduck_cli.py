"""microduck-cli, as released, against the simulator. The ground truth checks each command."""

import json
import shlex

import pytest

from ducksim.policies import FOLDER, OFFICIAL_SHAPED
from tests.interop.sandboxed_client import (
    SandboxedClient,
    assert_kicks,
    distance,
    finish_move,
    height,
    repeat_until,
)
from tests.support.command_line import robotctl
from tests.support.hub import LocalHub, files_in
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


@pytest.mark.sweep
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


def test_its_policy_commands_work_and_so_do_the_robotctl_lines_that_it_prints(program, root):
    def send(line):
        printed = client.run(*line.split(), "--apply", "--json", "--socket", sim.socket())
        assert json.loads(printed)["result"]["accepted"]

    def follow(line):
        printed = client.run(*line.split(), "--json", connects=False)
        command = json.loads(printed)["command"].removeprefix("sudo ")
        return robotctl(root, *shlex.split(command)[1:]).stdout

    def wait_for_slot(name, path):
        def has_it():
            slots = ask(sim.socket(), "robot.policies")["slots"]
            return (name, str(path)) in [(slot["slot"], slot["path"]) for slot in slots]

        wait_for(has_it, f"{name} to be {path}")

    def skills():
        return {skill["name"]: skill for skill in ask(sim.socket(), "robot.skills")["skills"]}

    kick = FOLDER / "kick_right.onnx"
    manifest = {"kind": "perpetual", "unwind_s": 0.5, "description": "Bows.\x1b[2J"}
    bow = {"policy.onnx": kick.read_bytes(), "manifest.json": json.dumps(manifest).encode()}
    services = ("robotd", "configd", "updaterd")
    with LocalHub() as hub, Simulation(root, services=services, env=hub.env) as sim:
        client = SandboxedClient(program, sim.socket(), root)
        send(f"policy load kick_left {kick}")
        wait_for_slot("kick_left", kick)
        send("policy reset kick_left")
        wait_for_slot("kick_left", FOLDER / "kick_left.onnx")
        send("policy reset")
        send(f"policy add punt {kick} --hold 1")
        assert skills()["punt"]["duration"] == 1
        send("policy remove punt")
        assert "punt" not in skills()

        hub.publish("v2", files_in(OFFICIAL_SHAPED))
        hub.publish("main", bow, "club/bow")
        assert "gets v2" in follow("policy check")
        assert "v2 is installed" in follow("policy update --version v2")
        assert "Bows.\\x1b[2J" in follow("policy search bow")
        advice = robotctl(root, "policy", "fetch", "club/bow", status=5).stderr
        robotctl(root, *advice.split('"')[1].split()[1:])
        assert "--hold" in robotctl(root, "policy", "add", "bow", "club/bow", status=2).stderr
        follow("policy install add bow club/bow --hold 2")
        assert (skills()["bow"]["duration"], skills()["bow"]["unwind_s"]) == (2, 0.5)
        follow("policy load kick_left club/bow")
        assert "policy.onnx (community)" in robotctl(root, "policy", "list").stdout
        robotctl(root, "policy", "reset")
        wait_for_slot("kick_left", FOLDER / "kick_left.onnx")

        follow("policy pad bind x bow")
        assert "bow" in follow("policy pad bindings")
        follow("policy pad reset")
        assert "bow" not in robotctl(root, "pad", "bindings").stdout
        assert "yours" in robotctl(root, "policy", "skills").stdout
        robotctl(root, "policy", "remove", "bow")
        assert "bow" not in skills()
