"""The real supervisor, in virtual time."""

from pathlib import Path

from actors.runtime.lifecycle_messages import Ended
from actors.runtime.restart_policy import BACK_OFF_S, STEADY_S
from actors.runtime.system import Launch
from protocols.services import Layout
from tests.support.toy_service import toy
from tests.support.virtual_system import VirtualSystem


def run(*workers):
    system = toy("toyd", *workers, ping_s=0.25)
    return VirtualSystem(Launch(system, Layout(Path("/nowhere")), None))


def test_a_worker_that_cannot_start_is_retried_with_back_off_and_then_given_up(caplog):
    system = run("sink", "doomed")
    system.advance(sum(BACK_OFF_S) - 0.01)
    assert not isinstance(system.heard_by_launcher[-1], Ended)
    system.advance(0.02)
    assert "doomed keeps dying" in system.heard_by_launcher[-1].failure
    assert caplog.text.count("doomed died") == len(BACK_OFF_S)
    assert system.actor("sink") is None


def test_occasional_deaths_are_restarted_at_once_for_ever():
    system = run("sink")
    for _ in range(50):
        system.advance(STEADY_S + 1)
        system.kill(system.actor("sink").pid)
        system.advance(0)
        assert system.actor("sink").restart_info.crashes == 1


def test_a_successor_gets_the_memento_and_the_time_that_a_hang_began():
    system = run("sink")
    system.actor("sink").save_state("standing")
    system.advance(5)
    system.freeze(system.actor("sink").pid)
    system.advance(3)
    predecessor = system.actor("sink").restart_info
    assert (predecessor.saved_state, predecessor.last_alive_at) == ("standing", 5)


def test_a_pause_of_the_whole_machine_kills_nobody():
    system = run("sink")
    pid = system.actor("sink").pid
    system.now += 3600
    system.advance(10)
    assert system.actor("sink").pid == pid


def test_a_stop_kills_a_hung_worker_and_restarts_nothing():
    system = run("sink", "ticker")
    system.freeze(system.actor("ticker").pid)
    system.stop()
    system.advance(4)
    assert Ended(None) in system.heard_by_launcher
    assert system.actor("ticker") is system.actor("sink") is None
