"""A duck that is stopped during a run stays out of that run, whatever happens to its flockd."""

import contextlib
import signal

import psutil
import pytest

from tests.support.flockd import ask
from tests.support.simulation import Simulation
from tests.support.socket_client import CallError
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.xdist_group("flock rejoin")]


@pytest.fixture(scope="module")
def sim():
    with Simulation.running(ducks=2, services=("robotd", "mediad", "flockd")) as sim:
        yield sim


@pytest.fixture(autouse=True)
def _run_that_drives_duck_2(sim):
    """Each test's run also shows that the previous test's stop does not carry into a new run."""
    sim.world("placeBall", x=1.8, y=0)
    wait_for(lambda: status(sim).get("connected") and not duty(sim), "duck 2 to be free")
    ask(sim.layout(1).root, "run", members=["duck-1", "duck-2"], timeout_s=600)
    wait_for(lambda: holder(sim) == "flock", "the flock to drive duck 2", 120)
    yield
    ask(sim.layout(1).root, "cancel")


def status(sim):
    with contextlib.suppress(OSError, EOFError, AssertionError, CallError):
        return ask(sim.layout(2).root, "status")
    return {}


def duty(sim):
    return status(sim).get("duty", "")


def holder(sim):
    with sim.connect(duck=2) as robotd:
        robotd.call("robot.subscribe")
        return robotd.event("robot.state").get("holder", {}).get("rank")


def call(sim, *methods):
    with sim.connect(duck=2) as robotd:
        for method in methods:
            assert robotd.call(method)["accepted"]


def signal_flockd(sim, number):
    supervisor = psutil.Process(sim.pid(daemon="flockd", duck=2))
    for process in (supervisor, *supervisor.children()):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def freeze_until_robotd_forgets_the_flock(sim):
    signal_flockd(sim, signal.SIGSTOP)
    wait_for(lambda: holder(sim) is None, "the flock's lease to lapse")


def assert_stays_out(sim, reason):
    def is_out():
        assert holder(sim) is None
        return reason in duty(sim)

    wait_for(is_out, "duck 2 to report that it is out")
    sim.wait(0.5)
    assert is_out()


@pytest.mark.sweep
def test_it_stays_out_after_a_stop_and_a_restart_of_flockd(sim):
    call(sim, "robot.stop")
    wait_for(lambda: "stopped by" in duty(sim) and not holder(sim), "duck 2 to leave the run")
    signal_flockd(sim, signal.SIGKILL)
    assert_stays_out(sim, "stopped by")


@pytest.mark.sweep
def test_it_stays_out_after_a_halt_and_a_resume_that_a_dead_flockd_missed(sim):
    freeze_until_robotd_forgets_the_flock(sim)
    call(sim, "robot.halt", "robot.resume")
    signal_flockd(sim, signal.SIGKILL)
    assert_stays_out(sim, "stopped by")


@pytest.mark.sweep
def test_it_stays_out_after_a_stop_that_a_frozen_flockd_missed(sim):
    freeze_until_robotd_forgets_the_flock(sim)
    call(sim, "robot.stop")
    signal_flockd(sim, signal.SIGCONT)
    wait_for(lambda: "stopped by" in duty(sim) and not holder(sim), "duck 2 to leave the run")
    assert_stays_out(sim, "stopped by")


def test_it_stays_out_after_a_cancel_and_a_restart_of_the_flock_worker(sim):
    ask(sim.layout(2).root, "cancel")
    wait_for(lambda: not holder(sim), "the flock to release duck 2")
    psutil.Process(sim.pid("flock", "flockd", duck=2)).kill()
    assert_stays_out(sim, "called off")


def test_a_duck_that_nobody_stopped_rejoins(sim):
    freeze_until_robotd_forgets_the_flock(sim)
    signal_flockd(sim, signal.SIGKILL)
    wait_for(lambda: holder(sim) == "flock", "the flock to drive duck 2 again")
