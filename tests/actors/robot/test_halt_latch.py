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
def test_a_halt_acts_at_once_says_that_it_is_unsaved_and_is_saved_by_the_next_io_worker(
    duck, fault
):
    fault(duck)
    answers = duck.start_call("robot.halt", caller(name="alice"))
    assert "halted by alice" in duck.call("robot.init")["reason"]
    duck.until(lambda: answers, within_s=1.1)
    assert (answers[0]["accepted"], answers[0]["cause"]) == (True, "not_saved")
    assert "will not survive a reboot" in answers[0]["reason"]
    assert halt_latch.load(duck.layout) is None
    duck.until(lambda: halt_latch.load(duck.layout))
    assert duck.call("robot.halt") == {"accepted": True}


def break_disk(duck):
    """Every write of the latch then fails, even for root, until the returned folder is removed."""
    obstacle = duck.layout.state / "robotd/.halt.json.new"
    obstacle.mkdir(parents=True)
    return obstacle


def test_a_halt_that_the_disk_refuses_outlives_robotd_and_is_saved_when_the_disk_is_back(duck):
    obstacle = break_disk(duck)
    answer = duck.call("robot.halt")
    assert (answer["accepted"], answer["cause"]) == (True, "not_saved")
    assert "halt.json" in answer["reason"]
    duck.start_robotd()
    duck.run(3)
    assert duck.limits == ["halt"]
    obstacle.rmdir()
    duck.until(lambda: halt_latch.load(duck.layout))


def test_a_resume_that_the_disk_refuses_outlives_robotd_and_says_that_a_reboot_undoes_it(
    duck, monkeypatch
):
    duck.call("robot.halt")
    monkeypatch.setattr(halt_latch, "write", lambda *_: "the disk is read-only")
    assert "will be back after a reboot" in duck.call("robot.resume")["reason"]
    duck.start_robotd()
    duck.run(0.5)
    assert duck.limits == []
    duck.reboot()
    duck.run(0.5)
    assert duck.limits == ["halt"]


def test_the_last_of_several_unsaved_changes_is_the_one_on_disk(duck):
    duck.call("robot.halt")
    hang_io_worker(duck)
    duck.start_call("robot.resume", caller())
    duck.start_call("robot.halt", caller())
    resumed = duck.start_call("robot.resume", caller())
    duck.run(5)
    assert resumed[0]["accepted"]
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
