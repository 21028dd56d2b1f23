"""updaterd's supervisor and updates actor in virtual time, with a job worker that fails."""

from dataclasses import replace

import pytest

from actors.runtime.launch_context import Launch
from actors.runtime.rpc_messages import Call
from actors.updates import settings
from actors.updates.actor import SPAWN_RETRY_S, UpdatesActor
from actors.updates.job import JobActor
from actors.updates.job_queue import MAX_KILLS, MAX_RECOVERIES, MAX_SILENCE_S
from actors.updates.messages import Recover
from protocols import update
from protocols.services import SOCKET_WORKER, UPDATERD, Layout
from tests.support.callers import caller
from tests.support.virtual_system import VirtualSystem

APPLY = update.Apply(component="daemon", target="latest")
ROLLBACK = update.Component(component="daemon")


def start(root):
    service = replace(UPDATERD, workers=tuple(w for w in UPDATERD.workers if w != SOCKET_WORKER))
    return VirtualSystem(Launch(service, Layout(root), settings.load(Layout(root))))


@pytest.fixture
def frozen(root, monkeypatch):
    """An updaterd whose job worker has frozen during an update."""
    jobs = []

    def run(job, request):
        jobs.append(getattr(request, "method", request.name))
        if jobs[-1] == update.APPLY.name:
            system.freeze(job.pid)
            monkeypatch.setattr(job, "reply", lambda *_: None)
        return "done"

    def call(method, params):
        system.tell("updates", Call(method.name, params, caller(), system.now))
        system.advance(0)

    def answer(_, call, outcome):
        system.answers[call.method] = str(outcome)

    monkeypatch.setattr(JobActor, "_run", run)
    monkeypatch.setattr(UpdatesActor, "answer", answer)
    system = start(root)
    system.answers = {}
    system.jobs = jobs
    system.call = call
    call(update.APPLY, APPLY)
    return system


@pytest.mark.parametrize("method", [update.ROLLBACK, update.RESET_TO_GOLDEN], ids=lambda m: m.name)
def test_a_rollback_ends_a_frozen_job_and_runs_after_the_recovery(frozen, method):
    frozen.call(method, ROLLBACK)
    frozen.advance(MAX_SILENCE_S + 1)
    assert frozen.jobs == ["Recover", "update.apply", "Recover", method.name]
    assert frozen.answers[method.name] == "done"
    assert "was ended for a rollback" in frozen.answers["update.apply"]


def test_a_frozen_job_is_ended_even_if_nobody_asks(frozen):
    job = next(worker for worker in UPDATERD.workers if worker.role == "job")
    frozen.advance(job.max_silence_s + 5)
    assert frozen.jobs == ["Recover", "update.apply", "Recover"]


def test_a_rollback_behind_a_worker_that_cannot_be_killed_is_told_so(frozen, monkeypatch):
    monkeypatch.setattr(frozen.supervisor, "_kill", lambda _: None)
    frozen.call(update.ROLLBACK, ROLLBACK)
    frozen.advance((MAX_KILLS + 2) * MAX_SILENCE_S)
    assert "cannot be ended" in frozen.answers["update.rollback"]


def test_a_job_worker_that_cannot_start_is_retried_and_spends_no_recovery_attempt(
    root, monkeypatch
):
    starts = []
    requests = []

    def fail_to_start(_):
        starts.append(None)
        raise MemoryError

    monkeypatch.setattr(JobActor, "on_start", fail_to_start)
    monkeypatch.setattr(JobActor, "_run", lambda _, request: requests.append(request))
    system = start(root)
    system.advance(SPAWN_RETRY_S * MAX_RECOVERIES)
    assert len(starts) == MAX_RECOVERIES + 1

    monkeypatch.setattr(JobActor, "on_start", lambda _: None)
    system.advance(SPAWN_RETRY_S)
    assert [(type(request), request.attempt) for request in requests] == [(Recover, 1)]
