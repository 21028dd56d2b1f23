"""`flock run behaviour`, with three robots' real flockd and configd on a real mosquitto."""

import contextlib
import json
import os
import signal

import pytest

from protocols.services import CONFIGD, Layout
from tests.support.behaviours import add_behaviour, ask_configd, status_of
from tests.support.command_line import robotctl, start
from tests.support.daemon import Daemon
from tests.support.flockd import ask, flockd
from tests.support.lan_hosts import Lan
from tests.support.mosquitto import Mosquitto
from tests.support.socket_client import SocketClient
from tests.support.waiting import wait_for

NAMES = ("ada", "bo", "cy")
# The wall clock is the same in every time namespace, and the monotonic one is not.
REPORTS_ITS_START = """
import os, time
from robotctl import behaviour
began = {"wall": time.time(), "monotonic": time.monotonic()}
while os.path.exists("../hold"):
    time.sleep(0.1)
behaviour.set_result({"place": [behaviour.index, behaviour.count], **began})
"""


class Robots(contextlib.ExitStack):
    """With a `lan`, each robot has a network namespace, and its clock is minutes from the rest."""

    def __init__(self, root, lan=None):
        super().__init__()
        self.roots = [root / name for name in NAMES]
        self.broker = self.enter_context(Mosquitto(lan and lan.host(), users={"duck": "s3cret"}))
        self.flockds = []
        for root, ahead_s in zip(self.roots, (300, 0, 720), strict=True):
            prefix = lan.host(clock_ahead_s=ahead_s).command() if lan else ()
            self.flockds.append(self.enter_context(flockd(root, prefix=prefix)))
            settings = '[host]\nbackend = "ducksim.board.host.Host"\n'
            (root / "etc/robot/configd.toml").write_text(settings)
            self.enter_context(Daemon("configd", root, prefix=prefix))
            server = {"url": self.broker.url, "username": "duck", "password": "s3cret"}
            ask(root, "join", flock="pond", name=root.name, broker=server)
        for duck in (1, 2, 3):
            add_behaviour(self, "report", REPORTS_ITS_START, duck)
        wait_for(lambda: len(ask(self.roots[0], "status")["members"]) == 3, "the flock")

    def connect(self, service=CONFIGD, duck=1):
        return SocketClient(Layout(self.roots[duck - 1]).socket(service))

    def open_to_the_flock(self, *ducks):
        grant = {"name": "report", "permission": "flock", "granted": True}
        for duck in ducks:
            ask_configd(self, "setPermission", duck, **grant)

    def states(self):
        return [status_of(self, "report", duck)["state"] for duck in (1, 2, 3)]

    def run(self, **options):
        done = robotctl(self.roots[0], "flock", "run", "behaviour", "report", "--json", **options)
        return json.loads(done.stdout)


@pytest.mark.sweep
def test_each_owner_must_open_it_and_the_run_outlives_its_coordinator(root):
    with Robots(root) as robots:
        robots.open_to_the_flock(1, 2)
        assert "cy has failed: report is not open to the flock" in robots.run(status=1)["reason"]
        wait_for(lambda: robots.states() == ["stopped"] * 3, "the others to give it up")
        assert "result" not in status_of(robots, "report")

        robots.open_to_the_flock(3)
        holds = [Layout(each).state / "behaviours/hold" for each in robots.roots]
        for hold in holds:
            hold.parent.mkdir(exist_ok=True)
            hold.touch()
        wait_for(lambda: not any("duty" in ask(each, "status") for each in robots.roots))
        with start(robots.roots[0], "flock", "run", "behavior", "report", "--json") as command:
            wait_for(lambda: robots.states() == ["running"] * 3, "the behaviour to start")
            os.kill(robots.flockds[0].pid("flock"), signal.SIGKILL)
            for hold in holds:
                hold.unlink()
            out, progress = command.communicate()
        run = json.loads(out)
        assert (run["outcome"], run["coordinator"] in ("bo", "cy")) == ("success", True), progress
        assert [each["result"]["place"] for each in run["results"]] == [[0, 3], [1, 3], [2, 3]]


@pytest.mark.sweep
def test_three_robots_start_within_100_ms_though_their_clocks_are_minutes_apart(root):
    spreads_ms = []
    with Lan() as lan, Robots(root, lan) as robots:
        robots.open_to_the_flock(1, 2, 3)
        for _ in range(10):
            wait_for(lambda: not any("duty" in ask(each, "status") for each in robots.roots))
            results = [each["result"] for each in robots.run()["results"]]
            walls = [each["wall"] for each in results]
            spreads_ms.append(round(1000 * (max(walls) - min(walls)), 1))
            assert results[2]["monotonic"] - results[1]["monotonic"] > 600
    print("spreads in ms:", sorted(spreads_ms))
    assert max(spreads_ms) < 100
