"""The fixtures work in an owner's project, through the installed entry point."""

import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.daemon import is_gone
from tests.support.waiting import wait_for

ROOM = "format_version = 1\nfloor.size = [6, 2]\nducks = [{ position = [2.5, 0], yaw = 3 }]\n"
OWNERS_TESTS = """
from unittest.mock import MagicMock

import pytest
import robotctl
from robotctl.api import robot, world

pytestmark = pytest.mark.duck_world(services=["robotd"])


@pytest.mark.duck_world(scene="room.toml")
def test_in_my_room(duck, duck_world):
    print("root:", duck_world.root)
    assert duck_world.duck().position[0] == pytest.approx(2.5, abs=0.1)
    duck_world.place_duck(-2.5, 0)
    duck_world.shove(vx=3)
    duck_world.wait(0.5)
    assert duck_world.duck().position[0] > -2.45
    duck_world.inject("heat", celsius=40)
    duck.call(robot.HALT)


@pytest.mark.duck_world(services=[])
def test_the_next_world_is_new_and_is_the_default_one(duck_world):
    print("root:", duck_world.root)
    with robotctl.Robot() as duck:
        assert duck.call(world.STATE).ducks["duck-1"].position[0] == -1


class TestSharing:
    @pytest.fixture(scope="class")
    @staticmethod
    def duck_world():
        return MagicMock()

    def test_first(self, duck):
        pass

    def test_the_first_client_is_closed(self, duck_world):
        duck_world.robot().__exit__.assert_called_once()


@pytest.mark.duck_world(scene="nowhere.toml")
def test_with_a_missing_scene(duck):
    pass
"""


def test_an_owner_s_tests_each_get_a_new_duck_and_leave_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("ROBOT_ADDRESS", "not an address")
    (tests := tmp_path / "tests").mkdir()
    (tests / "room.toml").write_text(ROOM)
    (tests / "test_mine.py").write_text(OWNERS_TESTS)
    command = [sys.executable, "-m", "pytest", "--strict-markers", "-s"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "4 passed, 1 error" in output, output
    assert "nowhere.toml: no such file" in output
    roots = [text.split()[0] for text in output.split("root: ")[1:]]
    assert [Path(root).exists() for root in roots] == [False, False]
    for process in psutil.process_iter(["cmdline"]):
        if any(root in str(process.info["cmdline"]) for root in roots):
            wait_for(lambda process=process: is_gone(process), "the simulator's processes to end")


def test_the_plugin_loads_nothing_heavy():
    code = "import sys, robotctl.pytest_plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pydantic", "protocols", "ducksim", "numpy"}.isdisjoint(loaded)
