"""An owner changes settings with robotctl, and by hand, on a running robot."""

import tomllib

import pytest

from tests.support.command_line import robotctl
from tests.support.simulation import Simulation

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sim():
    typo = {"robotd.toml": {"audio": {"volum": 3}}}
    with Simulation.running(services=("robotd", "configd"), settings=typo) as simulation:
        yield simulation


def test_each_write_goes_to_the_owners_layer_and_a_mistake_changes_nothing(sim):
    base = sim.layout().base_settings
    layer = sim.layout().owner_settings
    before = base.read_bytes()
    robotctl(sim.root, "configure", "--set", "safety.max_vx=0.2")
    assert robotctl(sim.root, "robot", "volume", 40).stdout == "volume 40\n"
    saved = tomllib.loads(layer.read_text())
    assert (saved["safety"], saved["audio"]) == ({"max_vx": 0.2}, {"volume": 40})

    for change in ("safety.max_vy=fast", "access.allow_uids=[1000]", "polcy.mode=roller"):
        assert "not changed" in robotctl(sim.root, "configure", "--set", change, status=2).stderr
    assert tomllib.loads(layer.read_text()) == saved

    robotctl(sim.root, "configure", "--unset", "safety.max_vx")
    assert "max_vx" not in layer.read_text()
    assert base.read_bytes() == before


def test_an_unknown_key_is_named_by_health_and_doctor_and_fails_configure(sim):
    for command in ("health", "doctor"):
        assert "audio.volum" in robotctl(sim.root, command).stdout
    assert "audio.volume" in robotctl(sim.root, "configure", status=1).stderr
