"""Follows the walk-through in docs/how-to/update.md on a simulated duck."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from protocols.file_parsing import parse_toml
from protocols.update_settings import UpdaterSettings
from tests.support.daemon import PROJECT
from tests.support.simulation import Simulation
from tests.support.waiting import wait_for


def block(page, language):
    text = (PROJECT / "docs" / page).read_text()
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def test_the_settings_shown_are_the_defaults():
    shown = parse_toml(
        UpdaterSettings, block("reference/releases.md", "toml").encode(), "the manual"
    )
    sourceless = shown.model_dump(exclude={"component": {"daemon": {"source"}}})
    assert UpdaterSettings.model_validate(sourceless) == UpdaterSettings()


@pytest.mark.sweep
def test_a_newcomer_can_update_see_a_bad_release_undone_and_roll_back(root):
    settings = {"updater.toml": {"job_nice": 0}}
    with Simulation(root, services=("robotd", "updaterd"), settings=settings) as sim:

        def runs(daemon):
            try:
                return json.loads(sim.layout().identity(daemon).read_text())["version"]
            except FileNotFoundError:
                return None

        def robotctl(words):
            command = [sys.executable, "-m", "robotctl", "--root", root, *shlex.split(words)]
            done = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
            print(words, done.stderr, done.stdout)
            return done.returncode != 3 and done  # updaterd may be restarting itself.

        seen = []
        for step in block("how-to/update.md", "console").split("$ ./dev robotctl ")[1:]:
            words, _, promised = step.partition("\n")
            done = wait_for(lambda words=words: robotctl(words))
            assert promised.strip() in done.stdout
            assert done.returncode == ("--staging" in words)
            seen.append(runs("robotd"))
            if words == "update apply daemon":
                wait_for(lambda: runs("updaterd") == "0.1.1", "updaterd to restart itself")
        assert seen[:4] == ["0.1.0", "0.1.1", "0.1.1", "0.1.0"]
        with sim.connect() as robotd:
            robotd.call("robot.subscribe", hz=10)
            wait_for(lambda: robotd.event("robot.state")["policy"] in ("walk", "stand"))
