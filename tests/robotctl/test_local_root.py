"""Finding the robot's root folder."""

import os
import socket

import pytest

import robotctl
from protocols.services import WORLD, Layout
from robotctl import local_root


@pytest.fixture(autouse=True)
def not_on_a_robot(root, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(root))
    monkeypatch.delenv("ROBOT_ROOT", raising=False)
    monkeypatch.setattr(local_root, "BOARD", Layout(root / "board"))


def test_off_a_robot_it_finds_the_first_simulated_duck():
    simulation = local_root.default_sim_root()
    (simulation / "duck-1").mkdir()
    duck = local_root.find_robot()
    assert duck == local_root.find_robot(simulation) == local_root.find_robot(simulation / "duck-1")
    assert duck.root == simulation / "duck-1"
    assert local_root.find_robot(duck=3).root == simulation / "duck-3"
    assert local_root.socket_of(WORLD, duck) == simulation / "world.sock"


def test_on_a_robot_a_simulation_is_used_only_when_asked_for():
    (local_root.default_sim_root() / "duck-1").mkdir()
    local_root.BOARD.config.mkdir(parents=True)
    assert local_root.find_robot() == local_root.BOARD
    assert local_root.find_robot(duck=1).root.name == "duck-1"


def test_an_argument_overrides_the_environment(root, monkeypatch):
    monkeypatch.setenv("ROBOT_ROOT", str(root / "a"))
    assert local_root.find_robot().root == root / "a"
    assert local_root.find_robot(root / "b").root == root / "b"


@pytest.mark.parametrize("flaw", ["open to others", "a link"])
def test_a_folder_that_others_could_have_created_is_never_used(root, flaw):
    planted = root / f"ducktroupe-{os.getuid()}"
    if flaw == "a link":
        (root / "target").mkdir(mode=0o700)
        planted.symlink_to(root / "target")
    (planted / "duck-1").mkdir(parents=True)
    if flaw == "open to others":
        planted.chmod(0o777)
    assert local_root.find_robot() == local_root.BOARD
    with pytest.raises(PermissionError, match="--root"):
        local_root.default_sim_root()


def test_duck_0_is_refused_and_never_taken_for_duck_1():
    with pytest.raises(ValueError, match="count from 1"):
        robotctl.Robot(duck=0)


def test_a_duck_that_the_simulation_lacks_is_named():
    with socket.socket(socket.AF_UNIX) as world:
        world.bind(str(local_root.default_sim_root() / "world.sock"))
        with pytest.raises(robotctl.UnreachableError, match="the simulation has no duck-2"):
            robotctl.Robot(duck=2).health()
