"""The queue of updaterd's jobs, which run one at a time.

A frozen job must not block a rollback, so a rollback is queued behind any job. If that job reports
progress, the rollback is refused as busy. If it ends, or is killed for silence, the rollback runs.
"""

from collections import deque
from dataclasses import dataclass
from typing import Any

from actors.runtime.rpc_messages import Call
from actors.updates.messages import JobRequest, Recover
from protocols import update
from protocols.errors import Code, RpcError
from protocols.update import Phase

MAX_RECOVERIES = 4
"""The most attempts at a `Recover` job whose worker keeps dying. The update engine rolls a release
back only after several interruptions of its trial, so this must allow that many attempts."""
MAX_SILENCE_S = 10.0
"""While a rollback waits, the running job is killed once it has been silent for this long."""
MAX_KILLS = 6
"""A worker that outlives this many kills is stuck in the kernel, and the rollback is refused."""
ROLLBACK_METHODS = (update.ROLLBACK.name, update.RESET_TO_GOLDEN.name)


def busy_error() -> RpcError:
    return RpcError(Code.BUSY, 'an update is running: follow it with "robotctl update watch"')


@dataclass(eq=False)
class Job:
    request: JobRequest
    call: Call[Any] | None = None
    phase: Phase = Phase.IDLE
    silent_since: float = 0.0
    """When the job started, last reported progress, or was last sent a kill."""
    kills: int = 0


class JobQueue:
    def __init__(self) -> None:
        self.running: Job | None = None
        self._waiting = deque[Job]()

    def add(self, request: JobRequest, call: Call[Any] | None = None) -> None:
        """Queue a job, unless it has no `call` and the same request is already queued or running.

        If `call` is given, raises RpcError when another client's job is queued or running, or the
        running job has reported a phase other than IDLE. A rollback is refused only if another one
        is waiting.
        """
        ahead = [job for job in (self.running, *self._waiting) if job]
        if call and call.method in ROLLBACK_METHODS:
            if self.waiting_rollback:
                raise RpcError(Code.BUSY, "another rollback is about to start: wait for it")
        elif call and any(job.call or job.phase is not Phase.IDLE for job in ahead):
            raise busy_error()
        if call or all(job.request != request for job in ahead):
            self._waiting.append(Job(request, call))

    @property
    def waiting_rollback(self) -> Job | None:
        return next(
            (j for j in self._waiting if j.call and j.call.method in ROLLBACK_METHODS), None
        )

    def take_waiting_rollback(self) -> Call[Any] | None:
        """Remove the waiting rollback, if there is one, and return its call to be refused."""
        if job := self.waiting_rollback:
            self._waiting.remove(job)
        return job.call if job else None

    def start_next(self) -> Job | None:
        """Mark the next job as running and return it. None if it must wait, or there is none."""
        if self.running or not self._waiting:
            return None
        self.running = self._waiting.popleft()
        return self.running

    def recover_from(self, request: JobRequest) -> None:
        """The worker died during this request, so make the next job repair whatever it left."""
        if not isinstance(request, Recover):
            self._waiting.appendleft(Job(Recover(request.component, starting=False)))
        elif request.attempt < MAX_RECOVERIES:
            again = Recover(request.component, request.starting, request.attempt + 1)
            self._waiting.appendleft(Job(again))

    def phase(self, component: str) -> Phase:
        job = self.running
        return job.phase if job and job.request.component == component else Phase.IDLE
