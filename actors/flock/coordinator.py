"""What the coordinator of any task does: heartbeats, the log of steps, and ending the run."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from actors.flock import timing
from actors.flock.election import Electorate
from protocols import flock_messages as msg
from protocols.flock import Outcome, Run, Step
from protocols.flock_messages import FlockMessage, Presence

M = TypeVar("M", bound=FlockMessage)

MAX_STEPS = 1000


@dataclass(frozen=True)
class Host:
    """The node on which a coordinator or a member runs."""

    name: str
    node_id: str
    send: Callable[[FlockMessage], None]
    record: Callable[[Step], None]


@dataclass(frozen=True)
class Mandate:
    """The run that a coordinator is to lead."""

    task_id: str
    member_names: tuple[str, ...]
    term: int = 0
    run_time: float = 0.0


class Coordinator(ABC):
    def __init__(self, host: Host, mandate: Mandate, now: float) -> None:
        self.host = host
        self.task_id = mandate.task_id
        self.member_names = mandate.member_names
        self.term = mandate.term
        self.now = now
        self.outcome: Outcome | None = None
        self.closed = False  # The run is over, and there is nothing more to send.
        self.electorate = Electorate(mandate.member_names, mandate.term)
        self._reason: str | None = None
        self._steps: list[Step] = []
        self._started_at = now - mandate.run_time
        self._unopposed_at = now
        self._next_heartbeat_at = -math.inf
        self._closes_at = math.inf
        if self.term:
            self._log("takeover", f"{host.name} has taken over as the coordinator")
            self._send_heartbeat()

    @abstractmethod
    def _on_member_message(self, message: FlockMessage) -> None: ...

    @abstractmethod
    def _advance(self) -> None:
        """Called at each tick until the run is over."""

    @abstractmethod
    def _on_end(self) -> None: ...

    @abstractmethod
    def wait_for_grants(self, until: float) -> None:
        """Another coordinator may have given a grant that lasts until this time."""

    @property
    def grants_expire_at(self) -> float:
        return -math.inf

    @property
    def run_time(self) -> float:
        return self.now - self._started_at

    def progress(self, skip_steps: int = 0) -> Run:
        return Run(
            task_id=self.task_id,
            members=self.member_names,
            t=round(self.run_time, 2),
            steps=tuple(self._steps[skip_steps:]),
            outcome=self.outcome,
            reason=self._reason,
            coordinator=self.host.name,
        )

    def on_message(self, message: FlockMessage, now: float) -> None:
        """Handle a message that belongs to this run, or any presence message from a member."""
        self.now = now
        if message.src not in self.member_names or self.closed:
            return
        if isinstance(message, Presence) and message.task_id == self.task_id:
            if message.ballot and message.ballot.term > self.term:
                return  # It has voted for another coordinator, and takes no orders from this one.
            self.electorate.on_presence(message)
        self._on_member_message(message)

    def tick(self, now: float) -> None:
        self.now = now
        if self.electorate.is_unopposed(self.run_time):
            self._unopposed_at = now
        elif now - self._unopposed_at > timing.QUORUM_TIMEOUT_S:
            reason = f"{self.host.name} has lost touch with most members, who may go on without it"
            self.end(Outcome.FAILURE, reason)
        if self.outcome is None:
            self._advance()
        if now >= self._next_heartbeat_at and not self.closed:
            self._send_heartbeat()

    def end(self, outcome: Outcome, reason: str) -> None:
        if self.outcome is None:
            self.outcome = outcome
            self._reason = reason
            self._closes_at = self.now + timing.SILENCE_TIMEOUT_S
            self._log("flock_end", reason)
            self._on_end()
            self._send_heartbeat()

    def _send_heartbeat(self) -> None:
        self._next_heartbeat_at = self.now + timing.HEARTBEAT_S
        self.closed = self.now >= self._closes_at
        self._publish(
            msg.CoordinatorHeartbeat,
            node=self.host.node_id,
            host=self.host.name,
            over=self.outcome is not None,
            outcome=self.outcome,
            reason=self._reason and self._reason[: msg.MAX_TEXT],
            term=self.term,
            voters=self.electorate.unconfirmed_voters,
        )

    def _publish(self, kind: Callable[..., M], **fields: Any) -> M:
        message = kind(t=self.run_time, src=msg.COORDINATOR, task_id=self.task_id, **fields)
        self.host.send(message)
        return message

    def _log(self, kind: str, text: str) -> None:
        step = Step(t=round(self.run_time, 2), kind=kind, text=text)
        self.host.record(step)
        if len(self._steps) < MAX_STEPS:
            self._steps.append(step)
