"""A simulator root that release 0.1.0 made starts under this code, and under 0.1.0 again."""

import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from actors.runtime.class_loader import resolve
from ducksim import policies, service_setup
from protocols.services import CONFIGD, SERVICES
from tests.support.daemon import PROJECT
from tests.support.first_release import unpack_first_release
from tests.support.simulation import Simulation
from tests.support.socket_client import ask
from tests.support.waiting import wait_for

RELEASED = Path(__file__).parent / "0.1.0/simulator"
OWNERS_TABLE = "\n# Slower, for the kitchen table.\n[safety]\nmax_vx = 0.1\n"


@pytest.fixture
def duck(root):
    """A duck's folder as 0.1.0 left it, before this installation was upgraded in place."""
    duck = service_setup.Duck(1, root, 0)
    shutil.copytree(RELEASED, duck.layout.root, symlinks=True)
    (root / "world.json").write_text('{"ducks": 1, "seed": 0, "servo_power": true}')
    paths = {"@ROOT@": root, "@PROJECT@": PROJECT, "@PYTHON@": sys.executable}
    for file in (*duck.layout.config.iterdir(), duck.layout.resolve("/usr/bin/practice")):
        for placeholder, path in paths.items():
            file.write_text(file.read_text().replace(placeholder, str(path)))
    return duck


def edit_settings(layout):
    file = layout.config / "robotd.toml"
    file.write_text(file.read_text().replace("timeout_ms = 500", "timeout_ms = 900") + OWNERS_TABLE)


def assert_edits_are_kept(layout):
    settings = tomllib.loads((layout.config / "robotd.toml").read_text())
    assert (settings["bus"]["timeout_ms"], settings["safety"]) == (900, {"max_vx": 0.1})


def assert_quacks(sim):
    assert ask(sim.socket(), "robot.sound", tag="greet")["accepted"]
    wait_for(lambda: sim.world("sounds")["sounds"], "the speaker")


def backends_in(table):
    for value in table.values():
        if isinstance(value, dict):
            yield from backends_in(value)
        elif str(value).startswith(("actors.sim.", "ducksim.")):
            yield value


@pytest.mark.parametrize("keeps_hidden_files", [True, False])
def test_every_stored_setting_still_leads_to_its_code(duck, keeps_hidden_files):
    """Without the hidden records of the defaults, every value looks like the owner's edit."""
    if not keeps_hidden_files:
        for record in duck.layout.config.glob(".*.stock"):
            record.unlink()
    for service in SERVICES.values():
        service_setup.provision(service, duck)
    files = {f.name: tomllib.loads(f.read_text()) for f in duck.layout.config.glob("*.toml")}
    assert len([resolve(name) for name in backends_in(files)]) == 10
    assert files["robotd.toml"]["policy"]["folder"] == str(policies.FOLDER)
    assert "ducksim.speaker" in files["robotd.toml"]["sound"]["player"]
    assert "board" not in files["robotd.toml"]
    assert files["robotd.toml"]["media"]["camera"]["device"].endswith("world.sock")


def test_an_edited_duck_stands_on_its_installed_release_even_without_updaterd(root, duck):
    edit_settings(duck.layout)
    with Simulation(root) as sim:
        assert "releases/0.1.0/bin/robotd" in sim.log()
        assert_quacks(sim)
    assert_edits_are_kept(duck.layout)
    assert OWNERS_TABLE in (duck.layout.config / "robotd.toml").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "daemons", [None, pytest.param(["robotd", "configd"], marks=pytest.mark.sweep)]
)
def test_a_root_survives_an_upgrade_in_place_and_the_rollback(root, tmp_path, daemons):
    source = tmp_path / "source"

    def simulate(released, daemons):
        shutil.rmtree(source, ignore_errors=True)
        if released:
            source.mkdir()
            unpack_first_release(source)
        else:
            shutil.copytree(PROJECT, source, ignore=shutil.ignore_patterns(".*", "tests"))
        shutil.rmtree(root / "log", ignore_errors=True)
        program = (sys.executable, "-P", "-m", "robotctl", "sim")
        env = {"PYTHONPATH": os.fspath(source)}
        return Simulation(root, services=daemons, program=program, env=env)

    with simulate(released=True, daemons=None) as sim:
        assert ask(sim.socket(CONFIGD), "system.setName", name="Ada")
    edit_settings(sim.layout())
    for released in (False, True):
        with simulate(released, daemons if released else None) as sim:
            assert ask(sim.socket(CONFIGD), "system.info")["name"] == "Ada"
            assert "releases/0.1.0/bin/robotd" in sim.log()
            assert_quacks(sim)
        assert_edits_are_kept(sim.layout())
