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
from tests.support.third_party import install_quackd
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@contextlib.contextmanager
def quackd(script, home, *arguments):
    """Run a script in quackd's environment. Yields a function that waits for its JSON report."""
    python = install_quackd().with_name("python")
    command = [python, Path(__file__).with_name("quackd_flock") / script, *map(str, arguments)]
    with subprocess.Popen(command, cwd=home, env={"HOME": home}, stdout=subprocess.PIPE) as process:
        try:
            yield lambda: json.loads(process.communicate(timeout=600)[0])
        finally:
            process.kill()


@pytest.mark.sweep
def test_our_member_wins_under_quackd_s_coordinator(root, tmp_path):
    services = ("robotd", "mediad", "flockd")
    with Mosquitto() as broker, Simulation(root, "--broker", broker.url, services=services) as sim:
        sim.world("placeBall", x=-0.7, y=0)
        wait_for(lambda: ask(sim.layout().root, "status")["connected"], "the broker")
        with quackd(
            "coordinator.py", tmp_path, broker.port, "sim", "duck-1", root / "world.time"
        ) as wait_for_report:
            report = wait_for_report()
        assert (report["outcome"], report["rejected"]) == ("success", 0), report
        assert report["reason"].startswith("duck-1 kicked")
        assert math.dist((-0.7, 0), sim.world("state")["ball"]["position"][:2]) >= 0.3


def test_quackd_s_members_finish_under_our_coordinator_and_talk_crosses_both_ways(root, tmp_path):
    names = ("duck-0", "duck-1", "duck-2")
    with Mosquitto() as broker, flockd(root):
        ask(root, "join", flock="pond", name="ada", broker={"url": broker.url})
        wait_for(lambda: ask(root, "status")["connected"], "the broker")
        with quackd("members.py", tmp_path, broker.port, "pond", *names) as wait_for_report:
            (said,) = wait_for(lambda: ask(root, "talks")["messages"], "quackd", 300)
            assert (said["sender"], said["to"], said["text"]) == ("pilot", "ada", "prêt 🦆")
            robotctl(root, "flock", "talk", "--to=pilot", "allez")
            members = [f"--member={name}" for name in names]
            done = robotctl(root, "flock", "run", "kick", "--timeout=600", *members)
            print(done.stderr, done.stdout)
            report = wait_for_report()
    assert (report["endings"], report["rejected"]) == (["stopped"] * 3, 0)
    assert report["moved_m"] >= 0.3
    assert report["heard"] == [{"from": "ada", "to": "pilot", "text": "allez"}]
