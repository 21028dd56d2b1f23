"""What a member of any task does: it follows the coordinator's clock, votes, and leaves the run."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from actors.flock import timing
from actors.flock.coordinator import Coordinator, Host, Mandate
from actors.flock.election import Voter
from protocols import flock_messages as msg
from protocols.flock import MemberResult, Outcome, Run
from protocols.flock_messages import FlockMessage


class Member(ABC):
    """This robot's part in one run. The coordinator is either ours or quackd's."""

    def __init__(
        self, host: Host, announcement: msg.Announcement, timeout_s: float, now: float
    ) -> None:
        self.host = host
        self.now = now
        self.task_id = announcement.task_id
        self.member_names = announcement.members
        # True if the coordinator is ours: it sends heartbeats, gives each order an epoch, and gives
        # leases in GRANT messages. quackd's has no heartbeats or epochs, and uses CLAIM for leases.
        self.fenced = self.task_id.startswith(msg.FENCED_PREFIX)
        self.finished = False
        self.withdrawn: str | None = None  # Why this member has left the run for good.
        self.voter = Voter(host.name, host.node_id, len(self.member_names), now)
        self._run_clock_offset_s = announcement.t - now
        self._announced_offset_s = self._run_clock_offset_s
        self._ends_at = now + timeout_s + timing.SILENCE_TIMEOUT_S
        self._connected = True
        self._last_contact_at = now
        self._next_status_at = -math.inf
        self._sent_ballot = self.voter.ballot

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def make_coordinator(self, mandate: Mandate, now: float) -> Coordinator:
        """A coordinator that carries this run on, now that this member has been elected."""

    @abstractmethod
    def _on_task_message(self, message: FlockMessage, now: float) -> None: ...

    @abstractmethod
    def _act(self, *, duplicate_name: bool) -> object: ...

    @abstractmethod
    def _send_status(self) -> None:
        """It must call `_send_presence`."""

    @property
    def can_be_interrupted(self) -> bool:
        return True

    @property
    def results(self) -> tuple[MemberResult, ...] | None:
        return None

    @property
    def run_time(self) -> float:
        return self.now + self._run_clock_offset_s

    @property
    def coordinator_lost(self) -> bool:
        silent = self.now - self._last_contact_at > timing.SILENCE_TIMEOUT_S
        if self.fenced:
            return silent
        # quackd's coordinator is silent between orders. Contact therefore means being connected to
        # the MQTT broker, and hearing from another member if there is one.
        return not self._connected or (silent and len(self.member_names) > 1)

    @property
    def announcement_delay_s(self) -> float:
        """How much longer the announcement took to arrive than the promptest message since."""
        return self._run_clock_offset_s - self._announced_offset_s if self.fenced else 0.0

    def progress(self, heartbeat: msg.CoordinatorHeartbeat | None, now: float) -> Run:
        """`heartbeat` is the one that ended the run, or else the latest from any coordinator."""
        heartbeat = heartbeat if heartbeat and heartbeat.task_id == self.task_id else None
        outcome, reason = (heartbeat.outcome, heartbeat.reason) if heartbeat else (None, None)
        # The heartbeat that gives the outcome may come after the order that ended this member.
        if self.finished and not outcome and now - self.now > timing.SILENCE_TIMEOUT_S:
            outcome = Outcome.FAILURE
            reason = f"{self.host.name} has lost the coordinator, and knows of no result"
        return Run(
            task_id=self.task_id,
            members=self.member_names,
            t=round(self.run_time, 2),
            steps=(),
            outcome=outcome,
            reason=reason,
            coordinator=heartbeat.host if heartbeat else None,
            results=self.results,
        )

    def withdraw(self, reason: str) -> None:
        """Take no more part in this run. `reason` is a phrase to put after the robot's name."""
        self.withdrawn = self.withdrawn or reason

    def on_run_over(self) -> None:
        self._ends_at = -math.inf

    def on_message(self, message: FlockMessage, now: float) -> None:
        """Handle a message that belongs to this run."""
        if message.src == msg.COORDINATOR:
            if self._is_from_replaced_coordinator(message):
                return
            self._last_contact_at = now
            # The offset is the coordinator's clock minus ours. A message's delay makes the offset
            # look smaller, so the largest value seen is the best estimate.
            self._run_clock_offset_s = max(self._run_clock_offset_s, message.t - now)
        elif message.src != self.host.name and not self.fenced:
            self._last_contact_at = now
        if isinstance(message, msg.CoordinatorHeartbeat):
            self.voter.on_heartbeat(message, now)
        elif isinstance(message, msg.Presence):
            self.voter.on_presence(message, now)
        else:
            self._on_task_message(message, now)

    def tick(self, now: float, *, connected: bool, settled: bool, duplicate_name: bool) -> object:
        """What the task's driver should do now, or None for nothing."""
        self.now = now
        self._connected = connected
        abandoned = self.fenced and now - self._last_contact_at > timing.TAKEOVER_TIMEOUT_S
        if self.can_be_interrupted and (now > self._ends_at or abandoned):
            self.finished = True
        if now <= self._ends_at:
            self.voter.tick(now, can_listen=settled)
        action = self._act(duplicate_name=duplicate_name)
        ballot, sent = self.voter.ballot, self._sent_ballot
        has_news = (ballot.lost, ballot.term, ballot.voter) != (sent.lost, sent.term, sent.voter)
        if now >= self._next_status_at or has_news or self.finished:
            self._next_status_at = now + timing.HEARTBEAT_S
            self._send_status()
        return action

    def _is_from_replaced_coordinator(self, message: FlockMessage) -> bool:
        term = self.voter.ballot.term
        match message:
            case msg.CoordinatorHeartbeat():
                return message.term < term
            case msg.RoleAssignment(seq=epoch) | msg.Grant(epoch=epoch):
                return self.fenced and epoch // msg.EPOCHS_PER_TERM < term
        return False

    def _send_presence(self, **fields: Any) -> None:
        self._sent_ballot = self.voter.ballot
        node_id = self.host.node_id
        self._publish(
            msg.Presence, node=node_id, stamp=self.now, ballot=self.voter.ballot, **fields
        )

    def _publish(self, kind: Callable[..., FlockMessage], **fields: Any) -> None:
        self.host.send(kind(t=self.run_time, src=self.host.name, task_id=self.task_id, **fields))
