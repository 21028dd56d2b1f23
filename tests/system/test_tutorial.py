"""The tutorial's commands and code, run as printed and judged by the simulator's ground truth."""

import contextlib
import json
import math
import re
import subprocess
import sys

import pytest
from PIL import Image

from tests.support import tutorial
from tests.support.daemon import PROJECT
from tests.support.waiting import wait_for

BALL_START = (0.0, 0.3)
BALL_COLOUR = (255, 106, 0)


def from_a_clone(_):
    return tutorial.install(tutorial.FROM_A_CLONE, PROJECT)


def from_a_wheel(folder):
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", PROJECT]
    subprocess.run(build, cwd=folder, check=True)
    return tutorial.install(tutorial.FROM_A_WHEEL, folder)


def wait_for_the_kick(reader):
    def ball_moved_m():
        return math.dist(reader.world("state")["ball"]["position"][:2], BALL_START)

    wait_for(lambda: ball_moved_m() >= 0.3, "the ball to roll")
    assert all(duck["upright"] for duck in reader.world("state")["ducks"].values())


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "install", [from_a_clone, pytest.param(from_a_wheel, marks=pytest.mark.sweep)]
)
def test_a_reader_sees_what_the_tutorial_promises(root, install):
    kicks = []
    with contextlib.closing(tutorial.Reader(root, install(root))) as reader:
        for command in reader.follow():
            if "kick" in command:
                wait_for_the_kick(reader)
                kicks.append(command)
        assert len(set(re.findall(r"See and drive duck-\d at (\S+)", reader.first_terminal))) == 3
        assert "tofd was left out" in reader.run("robotctl --duck=3 doctor --timeout=30")
    journal = (reader.root / "duck-2/var/lib/robot/flockd/flock.jsonl").read_text().splitlines()
    kinds = {line["msg"]["kind"] for line in map(json.loads, journal) if line["kind"] == "bus"}
    assert kinds >= {"TASK", "ROLE", "BID", "CLAIM", "HB", "GRANT"}
    assert len(kicks) == 2
    assert BALL_COLOUR in {colour for _, colour in Image.open(root / "run.png").getcolors(1 << 20)}


def test_the_readmes_first_screen_is_part_of_the_tutorial():
    readme = (PROJECT / "README.md").read_text()
    commands = re.findall(r"(?m)^\./dev (?:robotctl )?(.*?) +#", readme)
    assert len(commands) == 2
    assert {f"robotctl {words}" for words in commands} <= dict(tutorial.STEPS).keys()
    assert re.findall(r"(?s)```python\n(.*?)```", readme) == [tutorial.FILES["kick.py"]]
