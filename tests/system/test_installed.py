"""The same walk from an installation outside the checkout."""

import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.daemon import PROJECT
from tests.support.simulation import Simulation
from tests.support.waiting import require

UV = [Path(sys.executable).with_name("uv"), "--quiet", "--system-certs"]
STAMPED = {**os.environ, "DUCK_REVISION": "a1b2c3d", "SOURCE_DATE_EPOCH": "1785246600"}


def run(*command, cwd):
    return subprocess.check_output(command, cwd=cwd, env=STAMPED, text=True)


def from_a_wheel(folder):
    run(*UV, "build", "--wheel", "--out-dir", folder, cwd=PROJECT)
    return next(folder.glob("*.whl"))


def from_git(_):
    require((PROJECT / ".git").exists(), "this is not a git checkout")
    return f"ducktroupe @ git+file://{PROJECT}"


@pytest.mark.parametrize("source", [from_a_wheel, from_git])
def test_an_installation_knows_its_revision_and_walks_the_duck(root, tmp_path, source):
    programs = tmp_path / "venv/bin"
    run(*UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    pins = ("--constraint", PROJECT / "requirements.lock")
    run(*UV, "pip", "install", "--python", "venv", *pins, source(tmp_path), cwd=tmp_path)
    for name in ("robotd", "robotctl"):
        version = run(programs / name, "--version", cwd=tmp_path)
        assert "(rev a1b2c3d, built 2026-07-28T13:50:00Z)" in version
    with Simulation(root, program=(programs / "robotctl", "sim")) as sim:
        assert f"exe={tmp_path}" in sim.log()
        start, until = sim.truth()["position"], sim.time() + 8
        while sim.time() < until:
            move = ("robot", "move", "--vx", "0.15", "--for", "8")
            run(programs / "robotctl", "--root", root, *move, cwd=tmp_path)
        assert math.dist(start[:2], sim.truth()["position"][:2]) >= 0.4
        assert sim.truth()["upright"]
