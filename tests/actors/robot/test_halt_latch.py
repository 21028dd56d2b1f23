"""A halt takes effect at once, and reaches the disk whatever happens to the workers."""

import pytest

from actors.robot import halt_latch
from tests.support.callers import caller
from tests.support.virtual_robot import VirtualRobot


@pytest.fixture
def duck(root):
    duck = VirtualRobot(root)
    duck.run(0.2)
    return duck


def hang_io_worker(duck):
    """The supervisor replaces it after two seconds."""
    duck.system.freeze(duck.system.actor("io").pid)


def take_io_worker_down(duck):
    """The first restart is immediate. The second comes after a back-off."""
    for _ in range(2):
        duck.system.kill(duck.system.actor("io").pid)
        duck.system.advance(0)
    assert duck.system.actor("io") is None


@pytest.mark.parametrize("fault", [hang_io_worker, take_io_worker_down])
def test_a_halt_acts_at_once_but_is_answered_only_when_a_new_io_worker_has_saved_it(duck, fault):
    fault(duck)
    first = duck.start_call("robot.halt", caller(name="alice"))
    second = duck.start_call("robot.halt", caller(name="bob"))
    refused = duck.start_call("robot.init", caller())
    assert duck.call("robot.stop")["accepted"]
    duck.run(0.04)
    assert duck.state["halted_by"]["name"] == "alice"
    assert (first, second, refused, halt_latch.load(duck.layout)) == ([], [], [], None)
    duck.until(lambda: first)
    assert first == second == [{"accepted": True}]
    assert "halted by alice" in refused[0]["reason"]
    assert halt_latch.load(duck.layout).name == "alice"


def test_the_last_of_several_unsaved_changes_is_the_one_on_disk(duck):
    duck.call("robot.halt")
    hang_io_worker(duck)
    duck.start_call("robot.resume", caller())
    duck.start_call("robot.halt", caller())
    resumed = duck.start_call("robot.resume", caller())
    duck.until(lambda: resumed)
    assert halt_latch.load(duck.layout) is None


def test_an_unsaved_halt_outlives_the_control_actor_too(duck):
    hang_io_worker(duck)
    duck.notify("robot.halt")
    duck.system.advance(0)
    duck.kill_control(boot_s=0.1)
    duck.run(0.2)
    assert duck.limits == ["halt"]
    duck.until(lambda: halt_latch.load(duck.layout))


@pytest.mark.parametrize("fault", [hang_io_worker, take_io_worker_down])
def test_a_halt_is_saved_when_robotd_stops_before_its_io_worker_is_back(duck, fault):
    fault(duck)
    duck.notify("robot.halt")
    duck.system.stop()
    duck.until(lambda: duck.system.ended)
    assert halt_latch.load(duck.layout)
