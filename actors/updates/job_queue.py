"""The queue of updaterd's jobs, which run one at a time."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from actors.runtime.rpc_messages import Call
from actors.updates.messages import JobRequest, Recover
from protocols.errors import Code, RpcError
from protocols.update import Phase

MAX_RECOVERIES = 4
"""The most attempts at a `Recover` job whose worker keeps dying. The update engine rolls a release
back only after several interruptions of its trial, so this must allow that many attempts."""


@dataclass
class Job:
    request: JobRequest
    call: Call[Any] | None = None
    phase: Phase = Phase.IDLE


class JobQueue:
    def __init__(self) -> None:
        self.running: Job | None = None
        self._waiting = deque[Job]()

    def add(self, request: JobRequest, call: Call[Any] | None = None) -> None:
        """Queue a job, unless it has no `call` and the same request is already queued or running.

        If `call` is given, raises RpcError when another client's job is queued or running, or the
        running job has reported a phase other than IDLE.
        """
        ahead = [job for job in (self.running, *self._waiting) if job]
        if call and any(job.call or job.phase is not Phase.IDLE for job in ahead):
            message = 'an update is running: follow it with "robotctl update watch"'
            raise RpcError(Code.BUSY, message)
        if call or all(job.request != request for job in ahead):
            self._waiting.append(Job(request, call))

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
