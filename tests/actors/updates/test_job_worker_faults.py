"""updaterd's supervisor and updates actor in virtual time, with a job worker that fails."""

from dataclasses import replace

from actors.runtime.launch_context import Launch
from actors.updates import settings
from actors.updates.actor import SPAWN_RETRY_S
from actors.updates.job import JobActor
from actors.updates.job_queue import MAX_RECOVERIES
from actors.updates.messages import Recover
from protocols.services import SOCKET_WORKER, UPDATERD, Layout
from tests.support.virtual_system import VirtualSystem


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
    service = replace(UPDATERD, workers=tuple(w for w in UPDATERD.workers if w != SOCKET_WORKER))
    system = VirtualSystem(Launch(service, Layout(root), settings.load(Layout(root))))
    system.advance(SPAWN_RETRY_S * MAX_RECOVERIES)
    assert len(starts) == MAX_RECOVERIES + 1

    monkeypatch.setattr(JobActor, "on_start", lambda _: None)
    system.advance(SPAWN_RETRY_S)
    assert [(type(request), request.attempt) for request in requests] == [(Recover, 1)]
