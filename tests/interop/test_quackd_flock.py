"""quackd's coordinator with our member, and its members with our coordinator, through mosquitto."""

import contextlib
import json
import math
import subprocess
from pathlib import Path

import pytest

from tests.support.command_line import robotctl
from tests.support.flockd import ask, flockd
from tests.support.mosquitto import Mosquitto
from tests.support.simulation import Simulation
from tests.support.third_party import install
from tests.support.waiting import wait_for

pytestmark = pytest.mark.timeout(900)


@contextlib.contextmanager
def quackd(script, home, *arguments):
    """Yields a function that waits for the script's verdict."""
    wanted = ("quackd[lan]==0.27.0", "quackd-microduck==0.27.0")
    python = install("quackd", *wanted, python="3.12").with_name("python")
    command = [python, Path(__file__).with_name("quackd_flock") / script, *map(str, arguments)]
    with subprocess.Popen(command, cwd=home, env={"HOME": home}, stdout=subprocess.PIPE) as process:
        try:
            yield lambda: json.loads(process.communicate(timeout=600)[0])
        finally:
            process.kill()


def test_our_member_wins_under_quackd_s_coordinator(root, tmp_path):
    services = ("robotd", "mediad", "flockd")
    with Mosquitto() as broker, Simulation(root, "--broker", broker.url, services=services) as sim:
        sim.world("placeBall", x=-0.7, y=0)
        wait_for(lambda: ask(sim.layout().root, "status")["connected"], "the broker")
        with quackd(
            "coordinator.py", tmp_path, broker.port, "sim", "duck-1", root / "world.time"
        ) as end:
            verdict = end()
        assert (verdict["outcome"], verdict["rejected"]) == ("success", 0), verdict
        assert verdict["reason"].startswith("duck-1 kicked")
        assert math.dist((-0.7, 0), sim.world("state")["ball"]["position"][:2]) >= 0.3


def test_quackd_s_members_finish_under_our_coordinator_and_talk_crosses_both_ways(root, tmp_path):
    names = ("duck-0", "duck-1", "duck-2")
    with Mosquitto() as broker, flockd(root):
        ask(root, "join", flock="pond", name="referee", broker={"url": broker.url})
        wait_for(lambda: ask(root, "status")["connected"], "the broker")
        with quackd("members.py", tmp_path, broker.port, "pond", *names) as end:
            (said,) = wait_for(lambda: ask(root, "talks")["messages"], "quackd", 300)
            assert (said["sender"], said["to"], said["text"]) == ("pilot", "referee", "prêt 🦆")
            robotctl(root, "flock", "talk", "--to=pilot", "allez")
            members = [f"--member={name}" for name in names]
            done = robotctl(root, "flock", "run", "kick", "--timeout=600", *members)
            print(done.stderr, done.stdout)
            verdict = end()
    assert (verdict["endings"], verdict["rejected"]) == (["stopped"] * 3, 0)
    assert verdict["moved_m"] >= 0.3
    assert verdict["heard"] == [{"from": "referee", "to": "pilot", "text": "allez"}]
