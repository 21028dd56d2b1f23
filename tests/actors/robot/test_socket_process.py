"""The process that carries `robot.stop` leaves all blocking work to others, in a real robotd."""

import re
from pathlib import Path

import pytest

from ducklib.files import replace_file
from protocols.services import ROBOTD, Layout
from tests.support.daemon import Daemon
from tests.support.socket_client import SocketClient, ask
from tests.support.waiting import wait_for


@pytest.fixture
def robotd(root):
    player = f'[sound]\nplayer = ["cp", "/dev/stdin", "{root}/played.wav"]\n'
    replace_file(Layout(root).config / "robotd.toml", player.encode())
    env = {"STALL_FSYNC_WHILE": str(root / "stall")}
    with Daemon("robotd", root, module="tests.actors.robot.traced_robotd", env=env) as daemon:
        yield daemon


def operations(robotd, role):
    return set(re.findall(rf"traced {robotd.pid(role)} (\w+)", robotd.log))


@pytest.mark.sweep
def test_it_never_syncs_spawns_synthesises_or_lists_groups(robotd, root):
    path = Layout(root).socket(ROBOTD)
    with SocketClient(path) as client:
        assert client.call("robot.halt")["accepted"]
        assert (root / "var/lib/robot/robotd/halt.json").exists()
        assert client.call("robot.sound", tag="greet")["accepted"]
        wait_for((root / "played.wav").exists, "the sound")
        assert Path(wait_for(lambda: ask(path, "robot.record"), "a recording")["path"]).exists()
        assert client.call("robot.resume")["accepted"]
    assert operations(robotd, "socket") == set()
    assert operations(robotd, "control") == set()
    # These show that the tracing works.
    assert operations(robotd, "io") == {"fsync", "render", "spawn"}
    assert operations(robotd, "writer") == {"fsync"}


def test_a_stalled_disk_delays_nothing_and_the_halt_says_that_it_is_not_saved(robotd, root):
    path = Layout(root).socket(ROBOTD)
    latch = root / "var/lib/robot/robotd/halt.json"
    (root / "stall").touch()
    with SocketClient(path) as halter, SocketClient(path) as other:
        halter.send(id=1, method="robot.halt", params={})
        wait_for(lambda: "fsync" in operations(robotd, "io"), "the write to begin")
        assert other.call("robot.stop")["accepted"]
        wait_for(lambda: other.call("robot.health").get("limited_by") == ["halt"], "the halt")
        assert other.call("robot.sound", tag="peck")["accepted"]
        assert halter.read()["result"]["cause"] == "not_saved"
        assert not latch.exists()
        (root / "stall").unlink()
        wait_for(latch.exists, "the latch")
