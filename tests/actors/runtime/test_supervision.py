"""The real supervisor, in virtual time."""

from pathlib import Path

from actors.runtime.launch_context import Launch
from actors.runtime.supervisor import MAX_CRASHES, STEADY_S
from protocols.services import Layout, Service, Worker
from tests.support.toy_service import Work, toy
from tests.support.virtual_system import VirtualSystem

DELAYS_S = (0, 0.1, 0.3, 0.9, 2.7, 4)


def run(*workers):
    system = toy(Service("toyd"), *workers, ping_s=0.25)
    return VirtualSystem(Launch(system, Layout(Path("/nowhere")), None))


def test_a_worker_that_cannot_start_is_retried_with_back_off_and_then_given_up(caplog):
    system = run("sink", "doomed")
    system.advance(sum(DELAYS_S) - 0.01)
    assert not system.ended
    system.advance(0.02)
    assert system.ended
    assert "doomed keeps dying" in system.supervisor.failure
    assert "READY=1" not in system.notices
    assert caplog.text.count("doomed died") == MAX_CRASHES == len(DELAYS_S)
    assert system.actor("sink") is None


def test_occasional_deaths_are_restarted_at_once_for_ever():
    system = run("sink")
    for _ in range(50):
        system.advance(STEADY_S + 1)
        system.kill(system.actor("sink").pid)
        system.advance(0)
        assert system.actor("sink").restart_info.crashes == 1


def test_a_restarted_worker_gets_the_saved_state_and_the_time_that_a_hang_began():
    system = run("sink")
    system.actor("sink").save_state("standing")
    system.advance(5)
    system.freeze(system.actor("sink").pid)
    system.advance(3)
    restart = system.actor("sink").restart_info
    assert (restart.saved_state, restart.last_alive_at) == ("standing", 5)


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
    assert (system.ended, system.supervisor.failure) == (True, None)
    assert system.actor("ticker") is system.actor("sink") is None


def test_each_request_to_an_on_demand_worker_gets_a_process_of_its_own():
    system, replies = run("sink", "job"), []
    for _ in range(3):
        system.actor("sink").spawn_worker("job", Work(), replies.append)
    system.advance(0)
    assert replies == ["done"] * 3
    assert system.actor("job") is None


def test_an_on_demand_worker_that_cannot_start_fails_its_request(monkeypatch):
    monkeypatch.setattr("tests.support.toy_service.Job.on_start", lambda _: 1 / 0)
    system, replies = run("sink", "job"), []
    system.actor("sink").spawn_worker("job", Work(), replies.append)
    system.advance(0)
    assert [reply.message for reply in replies] == ["the job worker died as it started"]


def test_an_on_demand_worker_is_stopped_when_its_requester_dies(monkeypatch):
    monkeypatch.setattr("tests.support.toy_service.Job.work", lambda *_: None)
    system = run("sink", "job")
    for _ in range(2):
        system.actor("sink").spawn_worker("job", Work(), print)
    system.advance(0)
    assert system.actor("job")
    system.kill(system.actor("sink").pid)
    system.advance(1)
    assert system.actor("job") is None


def test_a_hung_on_demand_worker_is_killed_and_the_next_request_is_served(monkeypatch):
    system, replies = run("sink", "job"), []
    with monkeypatch.context() as patch:
        patch.setattr("tests.support.toy_service.Job.work", lambda job, _: system.freeze(job.pid))
        for _ in range(2):
            system.actor("sink").spawn_worker("job", Work(), replies.append)
        system.advance(Worker.max_silence_s - 1)
    assert replies == []
    system.advance(2)
    assert (replies[0].message, replies[1]) == ("toyd's job worker died mid-call", "done")


def test_an_on_demand_worker_that_hangs_after_its_reply_is_soon_replaced(monkeypatch):
    system, replies = run("sink", "job"), []
    monkeypatch.setattr("tests.support.toy_service.Job.on_stop", lambda job: system.freeze(job.pid))
    for _ in range(2):
        system.actor("sink").spawn_worker("job", Work(), replies.append)
    system.advance(Service.stop_s + 0.1)
    assert replies == ["done"] * 2


def test_an_on_demand_worker_that_blocks_lives_as_long_as_it_sends_heartbeats(monkeypatch):
    system, replies = run("sink", "job"), []
    monkeypatch.setattr("tests.support.toy_service.Job.work", lambda job, _: system.freeze(job.pid))
    system.actor("sink").spawn_worker("job", Work(), replies.append)
    for _ in range(10):
        system.advance(Worker.max_silence_s - 1)
        system.actor("job").heartbeat()
    assert replies == []
    system.advance(Worker.max_silence_s + 1)
    assert system.actor("job") is None


def test_a_request_fails_once_whether_its_worker_is_silent_dies_or_is_down():
    system, replies = run("sink", "ticker"), []
    ticker = system.actor("ticker")
    ticker.request_worker("sink", Work(), replies.append, timeout_s=60)
    ticker.request_worker("sink", Work(), replies.append, timeout_s=1)
    system.advance(1)
    system.kill(system.actor("sink").pid)
    ticker.request_worker("nobody", Work(), replies.append, timeout_s=5)
    system.advance(100)
    assert sorted(reply.message for reply in replies) == [
        "toyd did not answer Work within 1 s",
        "toyd is starting a worker: try again",
        "toyd's sink worker died mid-call",
    ]
