"""Which job runs next. There is one at a time."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from actors.runtime.rpc_messages import Call
from actors.updates.messages import Order, Recover
from protocols.errors import Code, RpcError
from protocols.update import Phase

MAX_RECOVERIES = 4
"""In a row. One more than it takes the engine to give up on a trial."""


@dataclass
class Job:
    order: Order
    call: Call[Any] | None = None
    phase: Phase = Phase.IDLE


class JobQueue:
    def __init__(self) -> None:
        self.running: Job | None = None
        self._waiting = deque[Job]()

    def add(self, order: Order, call: Call[Any] | None = None) -> None:
        """A caller is refused during an update, but waits out a quiet chore such as a check."""
        live = [self.running] if self.running else []
        ahead = [*live, *self._waiting]
        if call and any(job.call or job.phase is not Phase.IDLE for job in ahead):
            message = 'an update is running: follow it with "robotctl update watch"'
            raise RpcError(Code.BUSY, message)
        if call or all(job.order != order for job in ahead):
            self._waiting.append(Job(order, call))

    @property
    def needs_worker(self) -> bool:
        return self.running is None and bool(self._waiting)

    def start_next(self) -> Job:
        self.running = self._waiting.popleft()
        return self.running

    def recover_from(self, order: Order) -> None:
        """The worker died during this order, so the next job repairs whatever it left."""
        if not isinstance(order, Recover):
            self._waiting.appendleft(Job(Recover(order.component, starting=False)))
        elif order.attempt < MAX_RECOVERIES:
            again = Recover(order.component, order.starting, order.attempt + 1)
            self._waiting.appendleft(Job(again))

    def phase(self, component: str) -> Phase:
        job = self.running
        live = job and job.order.component == component
        return job.phase if job and live else Phase.IDLE
