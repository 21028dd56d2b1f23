"""One robot's side of the flock protocol, without any I/O.

A run is one attempt by the flock to find a ball and kick it. The Node filters incoming messages,
and routes them to this robot's Member and, if this robot started the run, to its Coordinator.
"""

import math
import secrets
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from actors.body.planar_geometry import PlanarPose
from actors.flock import timing
from actors.flock.kick.auction import KICKER, SPOTTER
from actors.flock.kick.coordinator import Coordinator
from actors.flock.kick.kick_lease import KickLease
from actors.flock.kick.member import Member
from actors.flock.kick.role_actions import ROLE_ACTIONS, Action, RoleActions
from actors.flock.presence_table import PresenceTable
from protocols import flock_messages as msg
from protocols.errors import Code, RpcError
from protocols.flock import Outcome, Run, Say, Start, Step
from protocols.flock_messages import COORDINATOR, CoordinatorHeartbeat, FlockMessage, Talk

SETTLE_S = 2 * timing.HEARTBEAT_S
SPOTTER_RUN_ROLES = {
    SPOTTER: msg.RoleNeeds(requires=("observe", "gaze")),
    KICKER: msg.RoleNeeds(requires=("go_to", "kick")),
}
_COORDINATOR_KINDS = {"TASK", "ROLE", "CLAIM", "BEAT", "GRANT"}


@dataclass(eq=False)
class Node:
    """After any method call, the caller must publish the messages that `take_outbox` returns."""

    name: str
    now: float
    record: Callable[[FlockMessage | Step], None] = lambda _: None  # Writes to the journal.
    on_talk: Callable[[Talk], None] = lambda _: None
    odometry_origin: PlanarPose | None = None
    role_actions: Mapping[msg.Role, RoleActions] = field(default_factory=lambda: ROLE_ACTIONS)
    new_id: Callable[[], str] = lambda: secrets.token_hex(6)

    def __post_init__(self) -> None:
        self.id = self.new_id()
        self.presence = PresenceTable()
        self.dropped = Counter[str]()
        self.member: Member | None = None
        self.coordinator: Coordinator | None = None
        self._started_at = self.now
        self._next_presence_at = self.now
        self._last_cleanup_at = self.now
        self._connected_at = math.inf
        # A run that began before this node started may still have a moving kicker.
        self._other_kickers_stop_at = self.now + timing.FENCE_S
        self._other_coordinator: CoordinatorHeartbeat | None = None
        self._other_coordinator_at = -math.inf
        self._finished_task_ids = deque[str](maxlen=256)
        self._talk_task_id = ""
        self._loopback = deque[FlockMessage]()
        self._outbox: list[FlockMessage] = []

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
            self._wait_for_other_kickers(now + timing.FENCE_S)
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

    def tick(self, now: float) -> Action | None:
        """What the robot should do now. None means that the flock is not driving the robot."""
        self.now = now
        if now - self._last_cleanup_at >= timing.HEARTBEAT_S:
            self._last_cleanup_at = now
            self.presence.forget_silent_nodes(now)
        if self.coordinator and not self.coordinator.closed:
            self.coordinator.tick(now)
            self._route_own_messages()
        action = None
        if self.member:
            duplicate_name = self.presence.node_count(self.name) > 1
            action = self.member.tick(now, connected=self.connected, duplicate_name=duplicate_name)
            if self.member.finished:
                self._finished_task_ids.append(self.member.task_id)
                self.member = None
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
        task = msg.Task(
            task_id=msg.FENCED_PREFIX + self.new_id(),
            name="flock-kick",
            goal="Find the ball, and have the nearest duck kick it.",
            timeout_s=start.timeout_s,
            max_search_rounds=3,
            roles=SPOTTER_RUN_ROLES if start.spotter else {},
            frame_hints=start.spotter,
            judge_timeout_s=25,
        )
        last_kicker_stops_at = self.coordinator.lease.free_at if self.coordinator else -math.inf
        lease = KickLease(free_at=max(self._other_kickers_stop_at, last_kicker_stops_at))
        self.coordinator = Coordinator(
            task, tuple(sorted(names)), lease, now, self.name, self.id, self._send, self.record
        )
        self._route_own_messages()

    def cancel(self, reason: str) -> None:
        """Leave the run, and end it if this node is its coordinator.

        `reason` is a phrase that is shown after this robot's name.
        """
        if self.member:
            self.member.withdraw(reason)
        if self.coordinator:
            self.coordinator.end(Outcome.CANCELLED, f"{self.name} {reason}")
        self._route_own_messages()

    def progress(self, skip_steps: int = 0) -> Run:
        if self.coordinator is None:
            raise RpcError(Code.BUSY, "this robot has coordinated no run since flockd started")
        return self.coordinator.progress(skip_steps)

    def talk(self, say: Say, now: float) -> None:
        """Send a chat message. It carries the task id of the last chat message received."""
        to = None if say.to == "all" else say.to
        uptime_s = now - self._started_at
        talk = Talk(t=uptime_s, src=self.name, task_id=self._talk_task_id, to=to, text=say.text)
        self._outbox.append(talk)
        self.record(talk)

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
            self.presence.on_presence(message, self.now)
            if self.coordinator and message.src in self.coordinator.member_names:
                self.coordinator.on_message(message, self.now)
            return None
        if isinstance(message, msg.TaskAnnouncement):
            self._on_task_announcement(message)
        elif isinstance(message, CoordinatorHeartbeat) and message.node != self.id:
            self._on_other_coordinator(message)
        return self._route_by_task_id(message)

    def _route_by_task_id(self, message: FlockMessage) -> str | None:
        drop_reason = None if message.task_id in self._finished_task_ids else "foreign_task"
        for recipient in (self.member, self.coordinator):
            if recipient and message.task_id == recipient.task_id:
                drop_reason = "non_member"
                if message.src == COORDINATOR or message.src in recipient.member_names:
                    recipient.on_message(message, self.now)
                    drop_reason = None
        return drop_reason

    def _on_task_announcement(self, task: msg.TaskAnnouncement) -> None:
        if self.name not in task.members or task.task_id in self._finished_task_ids:
            return
        if member := self.member:
            if member.task_id == task.task_id or member.kicking or not member.coordinator_lost:
                return
            self._finished_task_ids.append(member.task_id)
        self.member = Member(
            task, self.now, self.name, self.id, self._send, self.role_actions, self.odometry_origin
        )

    def _on_other_coordinator(self, heartbeat: CoordinatorHeartbeat) -> None:
        """Of two runs that started at the same time, the one with the lower task id continues."""
        if heartbeat.over:
            if self._other_coordinator and self._other_coordinator.task_id == heartbeat.task_id:
                self._other_coordinator = None
            return
        if heartbeat.task_id in self._finished_task_ids:
            return
        self._other_coordinator = heartbeat
        self._other_coordinator_at = self.now
        self._wait_for_other_kickers(self.now + timing.FENCE_S + timing.HEARTBEAT_S)
        if (own := self.coordinator) and heartbeat.task_id < own.task_id:
            own.end(Outcome.FAILURE, f"{heartbeat.host} started a run at the same time")

    def _wait_for_other_kickers(self, until: float) -> None:
        self._other_kickers_stop_at = max(self._other_kickers_stop_at, until)
        if own := self.coordinator:
            own.lease.free_at = max(own.lease.free_at, until)

    def _send(self, message: FlockMessage) -> None:
        self._outbox.append(message)
        self._loopback.append(message)
        if message.task_id:
            self.record(message)

    def _route_own_messages(self) -> None:
        """Deliver this node's own messages locally, as the MQTT transport drops their echo."""
        while self._loopback:
            self._route(self._loopback.popleft())
