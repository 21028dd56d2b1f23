"""One robot's side of the flock protocol, without any I/O.

A run is one attempt by the flock at a task. The Node filters incoming messages, and routes them to
this robot's Member and, if this robot began the run or took it over, to its Coordinator.
"""

import math
import secrets
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from actors.flock import timing
from actors.flock.coordinator import Coordinator, Host, Mandate
from actors.flock.member import Member
from actors.flock.presence_table import PresenceTable
from actors.flock.run_endings import RunEndings, ends_run
from actors.flock.tasks import COORDINATORS, MemberFactory
from protocols import flock_messages as msg
from protocols.errors import Code, RpcError
from protocols.flock import Outcome, Run, Say, Start, Step
from protocols.flock_messages import COORDINATOR, CoordinatorHeartbeat, FlockMessage, Talk
from protocols.flock_runtime_record import OwnRun

SETTLE_S = 2 * timing.HEARTBEAT_S
OWN_RUNS_KEPT = 16
_COORDINATOR_KINDS = {"TASK", "ROLE", "CLAIM", "BEAT", "GRANT", "PLAN"}


@dataclass(eq=False)
class Node:
    """After any method call, the caller must publish the messages that `take_outbox` returns."""

    name: str
    now: float
    record: Callable[[FlockMessage | Step], None] = lambda _: None  # Writes to the journal.
    on_talk: Callable[[Talk], None] = lambda _: None
    members: MemberFactory = field(default_factory=MemberFactory)
    own_runs: tuple[OwnRun, ...] = ()
    """The caller keeps these across a restart, so that they can be cancelled, and stay so."""
    new_id: Callable[[], str] = lambda: secrets.token_hex(6)

    def __post_init__(self) -> None:
        self.id = self.new_id()
        self.presence = PresenceTable()
        self.dropped = Counter[str]()
        self.member: Member | None = None
        self.coordinator: Coordinator | None = None
        self._host = Host(self.name, self.id, self._send, self.record)
        self._last_member: Member | None = None
        self._started_at = self.now
        self._next_presence_at = self.now
        self._last_cleanup_at = self.now
        self._connected_at = math.inf
        # A run that began before this node started may still have a moving kicker.
        self._other_grants_expire_at = self.now + timing.FENCE_S
        self._other_coordinator: CoordinatorHeartbeat | None = None
        self._other_coordinator_at = -math.inf
        self._endings = RunEndings()
        self._talk_task_id = ""
        self._loopback = deque[FlockMessage]()
        self._outbox: list[FlockMessage] = []
        for run in self.own_runs:
            if run.cancelled:
                self._endings.add(run.task_id, self._cancellation(run))

    @property
    def connected(self) -> bool:
        return self._connected_at < math.inf

    @property
    def settled(self) -> bool:
        """Whether this node has been connected long enough to have heard from every member."""
        return self.now - self._connected_at >= SETTLE_S

    @property
    def busy(self) -> bool:
        return bool(self.member or (self.coordinator and not self.coordinator.closed))

    def set_connected(self, connected: bool, now: float) -> None:
        if connected and not self.connected:
            # A run that this node could not hear may still have a moving kicker.
            self._wait_for_grants(now + timing.FENCE_S)
        self._connected_at = min(self._connected_at, now) if connected else math.inf

    def take_outbox(self) -> list[FlockMessage]:
        outbox, self._outbox = self._outbox, []
        return outbox

    def receive(self, messages: Iterable[FlockMessage], now: float) -> None:
        self.now = now
        for message in messages:
            if drop_reason := self._route(message):
                self.dropped[drop_reason] += 1
            elif message.task_id or isinstance(message, Talk):
                self.record(message)
        self._route_own_messages()

    def tick(self, now: float) -> object:
        """What the task's driver should do now. None means that the flock asks for nothing."""
        self.now = now
        if now - self._last_cleanup_at >= timing.HEARTBEAT_S:
            self._last_cleanup_at = now
            self.presence.forget_silent_nodes(now)
        if self.coordinator and not self.coordinator.closed:
            self.coordinator.tick(now)
            self._route_own_messages()
        action = None
        if self.member:
            action = self._tick_member(self.member)
        elif now >= self._next_presence_at:
            self._next_presence_at = now + timing.HEARTBEAT_S
            self._send(msg.Presence(t=0, src=self.name, task_id="", node=self.id, stamp=now))
        self._route_own_messages()
        return action

    def start_run(self, start: Start, now: float) -> None:
        """Become the coordinator of a new run. Raises RpcError if one cannot start now."""
        self.now = now
        names = set(start.members or (member.name for member in self.presence.members()))
        self._check_can_start(names, min_members=2 if start.spotter else 1)
        mandate = Mandate(msg.FENCED_PREFIX + self.new_id(), tuple(sorted(names)))
        self._remember(OwnRun(task_id=mandate.task_id))
        self._last_member = None
        self._appoint(COORDINATORS[start.task](start, self._host, mandate, now))
        self._route_own_messages()

    def cancel(self, reason: str) -> None:
        """Leave the run, and end it if this node began it or coordinates it.

        `reason` is a phrase that is shown after this robot's name.
        """
        if self.member:
            self.member.withdraw(reason)
        reason = f"{self.name} {reason}"[: msg.MAX_TEXT]
        if self.coordinator and not self.coordinator.outcome:
            self._remember(OwnRun(task_id=self.coordinator.task_id, cancelled=reason))
            self.coordinator.end(Outcome.CANCELLED, reason)
        for run in self.own_runs:
            if not run.cancelled and self._may_go_on(run.task_id):
                cancelled = OwnRun(task_id=run.task_id, cancelled=reason)
                self._remember(cancelled)
                self._send(self._cancellation(cancelled))
        self._route_own_messages()

    def shut_down(self, reason: str) -> None:
        """Like `cancel`, but leaves the run to the other members if they can take it over."""
        own = self.coordinator
        if own and not own.outcome and not own.electorate.can_replace_its_host:
            self.cancel(reason)
        elif self.member:
            self.member.withdraw(reason)

    def progress(self, skip_steps: int = 0, *, latest: bool = False) -> Run:
        own = self.coordinator
        member = self._last_member
        has_moved_on = own and own.outcome and member and member.task_id != own.task_id
        if own and not (latest and has_moved_on):
            return own.progress(skip_steps)
        if member is None:
            raise RpcError(Code.BUSY, "this robot has been in no run since flockd started")
        heartbeat = self._endings.get(member.task_id) or self._other_coordinator
        return member.progress(heartbeat, self.now)

    def talk(self, say: Say, now: float) -> None:
        """Send a chat message. It carries the task id of the last chat message received."""
        to = None if say.to == "all" else say.to
        uptime_s = now - self._started_at
        talk = Talk(t=uptime_s, src=self.name, task_id=self._talk_task_id, to=to, text=say.text)
        self._outbox.append(talk)
        self.record(talk)

    def _tick_member(self, member: Member) -> object:
        action = member.tick(
            self.now,
            connected=self.connected,
            settled=self.settled,
            duplicate_name=self.presence.node_count(self.name) > 1,
        )
        if member.finished:
            self._endings.add(member.task_id)
            self.member = None
        elif member.voter.has_won and member.task_id not in self._endings:
            term = member.voter.ballot.term
            mandate = Mandate(member.task_id, member.member_names, term, member.run_time)
            self._wait_for_grants(self.now + timing.FENCE_S)
            self._appoint(member.make_coordinator(mandate, self.now))
        return action

    def _appoint(self, coordinator: Coordinator | None) -> None:
        if self.coordinator:
            self._wait_for_grants(self.coordinator.grants_expire_at)
        self.coordinator = coordinator
        self._wait_for_grants(self._other_grants_expire_at)

    def _remember(self, run: OwnRun) -> None:
        others = [each for each in self.own_runs if each.task_id != run.task_id]
        self.own_runs = (*others, run)[-OWN_RUNS_KEPT:]

    def _may_go_on(self, task_id: str) -> bool:
        """A run that failed here may go on under a coordinator that this node cannot hear."""
        ending = self._endings.get(task_id)
        return ending is None or ending.outcome is Outcome.FAILURE

    def _cancellation(self, run: OwnRun) -> CoordinatorHeartbeat:
        return CoordinatorHeartbeat(
            t=0,
            src=COORDINATOR,
            task_id=run.task_id,
            node=self.id,
            host=self.name,
            over=True,
            outcome=Outcome.CANCELLED,
            reason=run.cancelled,
        )

    def _check_can_start(self, names: set[str], min_members: int) -> None:
        if self.coordinator and not self.coordinator.outcome:
            raise RpcError(Code.BUSY, 'a run is under way: wait, or run "robotctl flock cancel"')
        other = self._other_coordinator
        if other and self.now - self._other_coordinator_at <= timing.SILENCE_TIMEOUT_S:
            raise RpcError(Code.BUSY, f"{other.host} is coordinating a run: wait for it")
        if self.member and not self.member.fenced and not self.member.coordinator_lost:
            raise RpcError(Code.BUSY, "this robot is in quackd's run: wait for it")
        if duplicates := names & self.presence.duplicate_names():
            advice = "join one again with another --name"
            message = f"several robots are called {min(duplicates)}: {advice}"
            raise RpcError(Code.PREFLIGHT_FAILED, message)
        if len(names) < min_members or COORDINATOR in names:
            message = f'this needs {min_members} or more members: see "robotctl flock status"'
            raise RpcError(Code.PREFLIGHT_FAILED, message)

    def _route(self, message: FlockMessage) -> str | None:
        """Deliver a message. If it is dropped instead, return the reason."""
        if isinstance(message, Talk):
            self._talk_task_id = message.task_id
            if message.to in (None, self.name):
                self.on_talk(message)
            return None
        if (message.kind in _COORDINATOR_KINDS) != (message.src == COORDINATOR):
            return "non_member"
        if isinstance(message, msg.Presence):
            self._on_presence(message)
            return None
        if isinstance(message, msg.Announcement):
            self._on_announcement(message)
        elif isinstance(message, CoordinatorHeartbeat) and message.over:
            self._on_run_over(message)
        elif isinstance(message, CoordinatorHeartbeat) and message.node != self.id:
            self._on_other_coordinator(message)
        return self._route_by_task_id(message)

    def _route_by_task_id(self, message: FlockMessage) -> str | None:
        drop_reason = None if message.task_id in self._endings else "foreign_task"
        for recipient in (self.member, self.coordinator):
            if recipient and message.task_id == recipient.task_id:
                drop_reason = "non_member"
                if message.src == COORDINATOR or message.src in recipient.member_names:
                    recipient.on_message(message, self.now)
                    drop_reason = None
        return drop_reason

    def _on_presence(self, presence: msg.Presence) -> None:
        self.presence.on_presence(presence, self.now)
        if self.coordinator:
            self.coordinator.on_message(presence, self.now)
        member = self.member
        if member and presence.task_id == member.task_id and presence.src in member.member_names:
            member.on_message(presence, self.now)
        if presence.ballot and presence.ballot.lost:
            self._remind_of_ending(presence.task_id, presence.ballot.term)

    def _on_announcement(self, announcement: msg.Announcement) -> None:
        if self.name not in announcement.members or announcement.task_id in self._endings:
            return
        if member := self.member:
            is_free = member.can_be_interrupted and member.coordinator_lost
            if member.task_id == announcement.task_id or not is_free:
                return
            self._endings.add(member.task_id)
        self.member = self.members.make(self._host, announcement, self.now)
        self._last_member = self.member

    def _on_run_over(self, ending: CoordinatorHeartbeat) -> None:
        task_id = ending.task_id
        member = self.member if self.member and self.member.task_id == task_id else None
        own = self.coordinator if self.coordinator and self.coordinator.task_id == task_id else None
        term = max(member.voter.ballot.term if member else 0, own.term if own else 0)
        if not ends_run(ending, term):
            return
        self._endings.add(task_id, ending)
        if self._other_coordinator and self._other_coordinator.task_id == task_id:
            self._other_coordinator = None
        if member:
            member.on_run_over()
        if own:
            own.end(ending.outcome or Outcome.FAILURE, ending.reason or f"{ending.host} ended it")

    def _on_other_coordinator(self, heartbeat: CoordinatorHeartbeat) -> None:
        """Of two runs that started at the same time, the one with the lower task id continues."""
        ending = self._endings.get(heartbeat.task_id)
        if ending and ends_run(ending, heartbeat.term):
            self._remind_of_ending(heartbeat.task_id, heartbeat.term)
            return
        self._other_coordinator = heartbeat
        self._other_coordinator_at = self.now
        self._wait_for_grants(self.now + timing.FENCE_S + timing.HEARTBEAT_S)
        own = self.coordinator
        if own and heartbeat.task_id < own.task_id:
            own.end(Outcome.FAILURE, f"{heartbeat.host} started a run at the same time")
        elif own and heartbeat.task_id == own.task_id and heartbeat.term > own.term:
            self._appoint(None)

    def _remind_of_ending(self, task_id: str, term: int) -> None:
        if reminder := self._endings.reminder(task_id, term, self.now):
            self._outbox.append(reminder)

    def _wait_for_grants(self, until: float) -> None:
        self._other_grants_expire_at = max(self._other_grants_expire_at, until)
        if self.coordinator:
            self.coordinator.wait_for_grants(until)

    def _send(self, message: FlockMessage) -> None:
        self._outbox.append(message)
        self._loopback.append(message)
        if message.task_id:
            self.record(message)

    def _route_own_messages(self) -> None:
        """Deliver this node's own messages locally, as the MQTT transport drops their echo."""
        while self._loopback:
            self._route(self._loopback.popleft())
