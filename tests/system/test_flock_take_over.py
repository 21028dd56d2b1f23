"""Other drivers have priority over the flock, and a duck that is taken over leaves the run."""

import contextlib
import signal

import pytest

from tests.support.command_line import start
from tests.support.flockd import ask
from tests.support.gamepad import FORWARD, Gamepad
from tests.support.simulation import Simulation
from tests.support.waiting import wait_for


def holder(sim):
    with sim.connect() as robotd:
        robotd.call("robot.subscribe")
        return robotd.event("robot.state").get("holder", {}).get("rank")


def duty(sim):
    return ask(sim.layout().root, "status").get("duty", "")


@contextlib.contextmanager
def flocking(sim):
    """Start a run, wait until the flock is driving, and end the run with Ctrl-C on exit."""
    with start(sim.root, "flock", "run", "kick", "--timeout=600") as command:
        try:
            wait_for(lambda: holder(sim) == "flock", "the flock to drive", 120)
            yield
        finally:
            command.send_signal(signal.SIGINT)
            print(*command.communicate())
    assert command.returncode != 0
    wait_for(lambda: not duty(sim) and not holder(sim), "the flock to release the robot")


def assert_member_leaves_run(sim, take_over, reason):
    def has_left():
        take_over()
        return duty(sim).startswith("out")

    wait_for(has_left, "the member to leave the run")
    assert reason in duty(sim)


def assert_nobody_drives(sim):
    wait_for(lambda: holder(sim) is None, "the legs to be free")
    sim.wait(0.5)
    assert holder(sim) is None


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_local_command_a_gamepad_a_stop_or_ctrl_c_takes_the_duck_from_the_flock(root):
    with Simulation(root, services=("robotd", "mediad", "padd", "flockd")) as sim:
        sim.world("placeBall", x=1.5, y=0)
        with flocking(sim):
            with sim.connect() as robotd:
                assert robotd.call("robot.move", vyaw=0.3) == {"accepted": True}
                assert_member_leaves_run(sim, lambda: sim.drive(robotd, 0.1, vyaw=0.3), "[local]")
            assert_nobody_drives(sim)

        with flocking(sim):
            with Gamepad(sim.layout()) as pad:

                def take_over():
                    pad.set(ABS_Y=0)
                    pad.set(ABS_Y=FORWARD)
                    sim.wait(0.3)

                assert_member_leaves_run(sim, take_over, "gamepad")
            assert_nobody_drives(sim)

        with flocking(sim), sim.connect() as robotd:
            assert_member_leaves_run(sim, lambda: robotd.call("robot.stop"), "stop")
            assert_nobody_drives(sim)

        with flocking(sim):
            pass
        assert ask(sim.layout().root, "progress")["outcome"] == "cancelled"
