"""The flock is the lowest class of driver, and a duck that is taken from it stays out."""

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
    """A run with the flock driving, which ends by Ctrl-C."""
    with start(sim.root, "flock", "run", "kick", "--timeout=600") as command:
        try:
            wait_for(lambda: holder(sim) == "flock", "the flock to drive", 120)
            yield
        finally:
            command.send_signal(signal.SIGINT)
            print(*command.communicate())
    assert command.returncode != 0
    wait_for(lambda: not duty(sim) and not holder(sim), "the flock to let go")


def assert_it_gives_up(sim, push, why):
    def out():
        push()
        return duty(sim).startswith("out")

    wait_for(out, "the member to give up")
    assert why in duty(sim)


def assert_nobody_drives(sim):
    wait_for(lambda: holder(sim) is None, "the legs to be free")
    sim.wait(0.5)
    assert holder(sim) is None


@pytest.mark.timeout(900)
def test_a_local_command_a_gamepad_a_stop_or_ctrl_c_takes_the_duck_from_the_flock(root):
    with Simulation(root, services=("robotd", "mediad", "padd", "flockd")) as sim:
        sim.world("placeBall", x=1.5, y=0)
        with flocking(sim):
            with sim.connect() as robotd:
                assert robotd.call("robot.move", vyaw=0.3) == {"accepted": True}
                assert_it_gives_up(sim, lambda: sim.drive(robotd, 0.1, vyaw=0.3), "[local]")
            assert_nobody_drives(sim)

        with flocking(sim):
            with Gamepad(sim.layout()) as pad:

                def push():
                    pad.set(ABS_Y=0)
                    pad.set(ABS_Y=FORWARD)
                    sim.wait(0.3)

                assert_it_gives_up(sim, push, "gamepad")
            assert_nobody_drives(sim)

        with flocking(sim), sim.connect() as robotd:
            assert_it_gives_up(sim, lambda: robotd.call("robot.stop"), "stop")
            assert_nobody_drives(sim)

        with flocking(sim):
            pass
        assert ask(sim.layout().root, "progress")["outcome"] == "cancelled"
