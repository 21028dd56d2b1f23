"""The simulated duck walks from an installation outside the checkout, with none of the extras."""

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


def install(source, folder):
    run(*UV, "venv", "--python", sys.executable, "venv", cwd=folder)
    pins = ("--constraint", PROJECT / "requirements.lock")
    run(*UV, "pip", "install", "--python", "venv", *pins, source(folder), cwd=folder)
    return folder / "venv/bin"


def assert_only_the_lan_is_missing(sim, programs):
    assert "no flock: that needs the lan extra" in sim.output
    for service in ("robotd", "configd", "updaterd", "btd", "padd", "tofd", "mediad", "flockd"):
        assert "Traceback" not in sim.log(service)
        assert sim.pid(daemon=service)
    for words, extra in {"discover": "lan", "announce": "lan", "mcp": "mcp"}.items():
        done = subprocess.run([programs / "robotctl", words], capture_output=True, text=True)
        assert (done.returncode, f"ducktroupe[{extra}]" in done.stderr) == (1, True), done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "services"),
    [(from_a_wheel, None), pytest.param(from_git, ["robotd"], marks=pytest.mark.sweep)],
)
def test_an_installation_knows_its_revision_and_walks_the_duck(root, tmp_path, source, services):
    programs = install(source, tmp_path)
    for name in ("robotd", "robotctl"):
        version = run(programs / name, "--version", cwd=tmp_path)
        assert "(rev a1b2c3d, built 2026-07-28T13:50:00Z)" in version
    with Simulation(root, services=services, program=(programs / "robotctl", "sim")) as sim:
        assert f"exe={tmp_path}" in sim.log("world")
        start = sim.truth()["position"]
        until = sim.time() + 8
        while sim.time() < until:
            move = ("robot", "move", "--vx", "0.15", "--for", "8")
            run(programs / "robotctl", "--root", root, *move, cwd=tmp_path)
        assert math.dist(start[:2], sim.truth()["position"][:2]) >= 0.4
        assert sim.truth()["upright"]
        if services is None:
            assert_only_the_lan_is_missing(sim, programs)
