"""One robot in one flock: it screens what arrives, and hosts a member and perhaps a coordinator."""

import math
import secrets
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping

from actors.flock import timing
from actors.flock.auction import KICKER, SPOTTER
from actors.flock.coordinator import Coordinator
from actors.flock.estimator import PlanarPose
from actors.flock.member import Member
from actors.flock.presence_table import PeerTable
from actors.flock.role_behaviours import MANOEUVRES, Act, Manoeuvre
from actors.flock.trajectories import Trajectories
from protocols.errors import Code, RpcError
from protocols.flock import Outcome, ProgressParams, Run, Say, Start, Step
from protocols.flock_messages import (
    COORDINATOR,
    FENCED_PREFIX,
    Claim,
    CoordinatorHeartbeat,
    FlockMessage,
    Grant,
    Presence,
    Role,
    RoleAssignment,
    RoleNeeds,
    Talk,
    Task,
    TaskAnnouncement,
)

MAX_STEPS = 1000
SETTLE_S = 2 * timing.BEAT_S
ROLES = {
    SPOTTER: RoleNeeds(requires=("observe", "gaze")),
    KICKER: RoleNeeds(requires=("go_to", "kick")),
}
_COORDINATOR_KINDS = (TaskAnnouncement, RoleAssignment, Claim, CoordinatorHeartbeat, Grant)


class Node:
    """After any call, `take` has what to publish. `record` gets each step and message, once."""

    def __init__(
        self,
        name: str,
        now: float,
        *,
        record: Callable[[FlockMessage | Step], None] = lambda _: None,
        on_talk: Callable[[Talk], None] = lambda _: None,
        arena: PlanarPose | None = None,
        manoeuvres: Mapping[Role, Manoeuvre] = MANOEUVRES,
        new_id: Callable[[], str] = lambda: secrets.token_hex(6),
    ) -> None:
        self.name, self.id = name, new_id()
        self.fellows = PeerTable()
        self.dropped = Counter[str]()
        self.member: Member | None = None
        self.coordinator: Coordinator | None = None
        self._record, self._on_talk, self._new_id = record, on_talk, new_id
        self._arena, self._manoeuvres = arena, manoeuvres
        self._born_at = self._now = self._present_at = self._swept_at = now
        self._connected_at = math.inf
        # A run that it has not heard of, having been off or cut off, may still have a kicker.
        self._quiet_at = now + timing.FENCE_S
        self._rival: tuple[CoordinatorHeartbeat, float] | None = None
        self._finished = deque[str](maxlen=256)
        self._talk_id = ""
        self._steps: list[Step] = []
        self._trails = Trajectories()
        self._own = deque[FlockMessage]()
        self._outbox: list[FlockMessage] = []

    @property
    def connected(self) -> bool:
        return self._connected_at < math.inf

    @property
    def settled(self) -> bool:
        return self._now - self._connected_at >= SETTLE_S

    @property
    def busy(self) -> bool:
        return bool(self.member or (self.coordinator and not self.coordinator.closed))

    def link(self, connected: bool, now: float) -> None:
        self._connected_at = min(self._connected_at, now) if connected else math.inf

    def take(self) -> list[FlockMessage]:
        outbox, self._outbox = self._outbox, []
        return outbox

    def hear(self, messages: Iterable[FlockMessage], now: float) -> None:
        self._now = now
        for message in messages:
            if fault := self._route(message):
                self.dropped[fault] += 1
            elif message.task_id or isinstance(message, Talk):
                self._record(message)
        self._hear_own()

    def tick(self, now: float) -> Act | None:
        """What the body should do. None leaves it to other drivers."""
        self._now, act = now, None
        if now - self._swept_at >= timing.BEAT_S:
            self._swept_at = now
            self.fellows.forget_the_silent(now)
        if self.coordinator and not self.coordinator.closed:
            self.coordinator.tick(now)
            self._hear_own()
        if self.member:
            clash = self.fellows.sharing(self.name) > 1
            act = self.member.tick(now, connected=self.connected, clash=clash)
            if self.member.over:
                self._finished.append(self.member.task_id)
                self.member = None
        elif now >= self._present_at:
            self._present_at = now + timing.BEAT_S
            self._send(Presence(t=0, src=self.name, task_id="", node=self.id, stamp=now))
        self._hear_own()
        return act

    def start(self, start: Start, now: float) -> None:
        """Coordinate a run. Raises RpcError."""
        self._now = now
        members = set(start.members or (fellow.name for fellow in self.fellows.present()))
        self._check_start(members, 2 if start.spotter else 1)
        task = Task(
            task_id=FENCED_PREFIX + self._new_id(),
            name="flock-kick",
            goal="Find the ball, and have the nearest duck kick it.",
            timeout_s=start.timeout_s,
            max_search_rounds=3,
            roles=ROLES if start.spotter else {},
            frame_hints=start.spotter,
            judge_timeout_s=25,
        )
        earlier = self.coordinator.fence.open_at if self.coordinator else -math.inf
        self._steps, self._trails = [], Trajectories()
        self.coordinator = Coordinator(
            task,
            list(members),
            host=self.name,
            node=self.id,
            now=now,
            quiet_at=max(self._quiet_at, earlier),
            send=self._send,
            note=self._note,
        )
        self._hear_own()

    def cancel(self, why: str) -> None:
        """`why` follows this robot's name."""
        if self.member:
            self.member.benched = self.member.benched or why
        if self.coordinator:
            self.coordinator.end(Outcome.CANCELLED, f"{self.name} {why}")
        self._hear_own()

    def progress(self, since: ProgressParams) -> Run:
        run = self.coordinator
        if run is None:
            raise RpcError(Code.BUSY, "this robot has coordinated no run since flockd started")
        return Run(
            task_id=run.task.task_id,
            members=run.members,
            t=round(run.t, 2),
            steps=tuple(self._steps[since.skip :]),
            outcome=run.outcome,
            reason=run.reason,
            kicker=run.last_kicker,
            moved_m=run.moved_m,
            trails=self._trails.ducks() if run.outcome else (),
            ball=self._trails.ball() if run.outcome else (),
        )

    def talk(self, say: Say, now: float) -> None:
        """It takes the id of the last talk that it heard, which is how a pilot's run is known."""
        t, to = now - self._born_at, None if say.to == "all" else say.to
        talk = Talk(t=t, src=self.name, task_id=self._talk_id, to=to, text=say.text)
        self._outbox.append(talk)
        self._record(talk)

    def _check_start(self, members: set[str], least: int) -> None:
        if self.coordinator and not self.coordinator.outcome:
            raise RpcError(Code.BUSY, 'a run is under way: wait, or run "robotctl flock cancel"')
        if self._rival and self._now - self._rival[1] <= timing.SILENCE_S:
            raise RpcError(Code.BUSY, f"{self._rival[0].host} is coordinating a run: wait for it")
        if self.member and not self.member.fenced and not self.member.adrift:
            raise RpcError(Code.BUSY, "this robot is in quackd's run: wait for it")
        if twins := sorted(members & self.fellows.twins()):
            message = f"several robots are called {twins[0]}: join one again with another --name"
            raise RpcError(Code.PREFLIGHT_FAILED, message)
        if len(members) < least or COORDINATOR in members:
            message = f'this needs {least} or more members: see "robotctl flock status"'
            raise RpcError(Code.PREFLIGHT_FAILED, message)

    def _route(self, message: FlockMessage) -> str | None:
        """Hand a message to whom it concerns, or name the reason for dropping it."""
        if isinstance(message, Talk):
            self._talk_id = message.task_id
            if message.to in (None, self.name):
                self._on_talk(message)
            return None
        if isinstance(message, _COORDINATOR_KINDS) != (message.src == COORDINATOR):
            return "non_member"
        if isinstance(message, Presence):
            self._on_presence(message)
            return None
        if isinstance(message, TaskAnnouncement):
            self._on_announcement(message)
        elif isinstance(message, CoordinatorHeartbeat) and message.node != self.id:
            self._on_rival(message)
        return self._deliver(message)

    def _deliver(self, message: FlockMessage) -> str | None:
        member, run, fault = self.member, self.coordinator, "foreign_task"
        known = message.task_id in self._finished
        if member and message.task_id == member.task_id:
            fault = "non_member"
            if known := message.src == COORDINATOR or message.src in member.roster:
                member.hear(message, self._now)
        if run and message.task_id == run.task.task_id:
            fault = "non_member"
            if known := message.src == COORDINATOR or message.src in run.members:
                run.hear(message, self._now)
        return None if known else fault

    def _on_presence(self, presence: Presence) -> None:
        self.fellows.hear(presence, self._now)
        run = self.coordinator
        if run and presence.src in run.members:
            if presence.task_id == run.task.task_id and not run.outcome:
                self._trails.hear(presence, kicker=run.last_kicker)
            run.hear(presence, self._now)

    def _on_announcement(self, announcement: TaskAnnouncement) -> None:
        if self.name not in announcement.members or announcement.task_id in self._finished:
            return
        if member := self.member:
            if member.task_id == announcement.task_id or member.swinging or not member.adrift:
                return
            self._finished.append(member.task_id)
        self.member = Member(
            announcement,
            name=self.name,
            node=self.id,
            now=self._now,
            send=self._send,
            arena=self._arena,
            manoeuvres=self._manoeuvres,
        )

    def _on_rival(self, beat: CoordinatorHeartbeat) -> None:
        """Another robot is coordinating. Of two runs begun at once, the lower id goes on."""
        if beat.over:
            if self._rival and self._rival[0].task_id == beat.task_id:
                self._rival = None
            return
        if beat.task_id in self._finished:
            return
        self._rival, self._quiet_at = (beat, self._now), self._now + timing.FENCE_S + timing.BEAT_S
        if (run := self.coordinator) and beat.task_id < run.task.task_id:
            run.end(Outcome.FAILURE, f"{beat.host} started a run at the same time")
        elif run:
            run.fence.open_at = max(run.fence.open_at, self._quiet_at)

    def _send(self, message: FlockMessage) -> None:
        self._outbox.append(message)
        self._own.append(message)
        if message.task_id:
            self._record(message)

    def _hear_own(self) -> None:
        """The bus does not echo, so the member and the coordinator here are introduced by hand."""
        while self._own:
            self._route(self._own.popleft())

    def _note(self, step: Step) -> None:
        self._record(step)
        if len(self._steps) < MAX_STEPS:
            self._steps.append(step)
