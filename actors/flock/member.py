"""This robot's part in one run: which order stands, and whether it may move.

It moves only while it is fit, its senses are fresh and it hears the flock; and as the kicker, only
under a lease that it checks by its own clock.
"""

import cmath
import math
from collections.abc import Callable, Mapping
from typing import Any

from actors.flock import timing
from actors.flock.clock_sync import ClockSync
from actors.flock.estimator import Estimator, PlanarPose
from actors.flock.role_behaviours import MANOEUVRES, Act, Job, Manoeuvre, Moves
from protocols.flock_messages import (
    COORDINATOR,
    FENCED_PREFIX,
    Bid,
    Claim,
    CoordinatorHeartbeat,
    Done,
    FlockMessage,
    Grant,
    Heartbeat,
    Hint,
    OrderStatus,
    Presence,
    Report,
    Role,
    RoleAssignment,
    Sighting,
    TaskAnnouncement,
    Verdict,
)

PROVIDES = ("gaze", "go_to", "kick", "move", "observe", "search_scan", "stop")
"""What it can do for a flock, in quackd's verbs."""


class Member:
    """`arena` is the odometry's origin on axes that the flock shares, if there are any."""

    def __init__(
        self,
        announcement: TaskAnnouncement,
        *,
        name: str,
        node: str,
        now: float,
        send: Callable[[FlockMessage], None],
        arena: PlanarPose | None = None,
        manoeuvres: Mapping[Role, Manoeuvre] = MANOEUVRES,
    ) -> None:
        self.task, self.roster = announcement.task, frozenset(announcement.members)
        self.task_id = announcement.task_id
        self.fenced = self.task_id.startswith(FENCED_PREFIX)
        self.senses = Estimator(now)
        self.timeline = ClockSync(announcement.t, now)
        self.order: RoleAssignment | None = None
        self.over = False
        self.benched: str | None = None
        """Why it takes no more part in this run."""
        self.unfit: str | None = None
        self._name, self._node, self._send = name, node, send
        self._arena, self._manoeuvres = arena, manoeuvres
        self._job = Job(self.task, self.senses)
        self._now = self._heard_at = self._done_at = now
        self._ends_at = now + self.task.timeout_s + timing.SILENCE_S
        self._next: RoleAssignment | None = None
        self._moves: Moves[Done | None] | None = None
        self._done: Done | None = None
        self._lease_until: float | None = None
        self._claim_until = self._swing_until = self._pulse_at = self._bid_at = -math.inf
        self._held: Act | None = None
        self._connected = True

    @property
    def adrift(self) -> bool:
        """quackd's coordinator is silent between orders: there, the link and the others tell."""
        silent = self._now - self._heard_at > timing.SILENCE_S
        return silent if self.fenced else not self._connected or (silent and len(self.roster) > 1)

    @property
    def swinging(self) -> bool:
        return self._now < self._swing_until

    def describe(self) -> str:
        if self.unfit or self.adrift:
            return f"out: it {self.unfit or 'does not hear the flock'}"
        return self.order.role.lower() if self.order else "waiting for orders"

    def refused(self, reason: str) -> None:
        """robotd would not obey. Someone who took or stopped the robot does not want it back."""
        self.benched = self.benched or f"has left the run: {reason.partition(':')[0][:200]}"

    def hear(self, message: FlockMessage, now: float) -> None:
        """A message of this task."""
        if message.src == COORDINATOR:
            self._heard_at = now
            self.timeline.note(message.t, now)
            self._obey(message, now)
        elif message.src != self._name:
            if not self.fenced:
                self._heard_at = now
            if isinstance(message, Hint):
                self._take_hint(message.hint)

    def tick(self, now: float, *, connected: bool, clash: bool) -> Act | None:
        """What the body should do. None leaves it to other drivers."""
        self._now = self.senses.now = now
        self._connected = connected
        self._check_fitness(clash)
        if not self.swinging:
            self._take_next_order()
            self.over = self.over or now > self._ends_at
        act = None if self.over else self._act()
        if now >= self._pulse_at or self.over:
            self._pulse()
        return act

    def _obey(self, message: FlockMessage, now: float) -> None:
        newest = self._next or self.order
        match message:
            case RoleAssignment() if message.duck == self._name and self._supersedes(
                message, newest
            ):
                self._next = message
            case CoordinatorHeartbeat(over=True):
                self._ends_at = -math.inf
            case Claim() if message.kicker == self._name and not self.fenced:
                self._claim_until = now + message.lease_s - (self.timeline.at(now) - message.t)
            case Grant() if self.order and (message.holder, message.epoch) == (
                self._node,
                self.order.seq,
            ):
                until = min(message.stamp, now) + message.lease_s
                if until > max(now, self._lease_until or now):
                    self._lease_until = until

    def _supersedes(self, order: RoleAssignment, newest: RoleAssignment | None) -> bool:
        if newest is None:
            return True
        if self.fenced:
            return order.seq > newest.seq
        return (order.t, order.seq) >= (newest.t, newest.seq) and order != newest

    def _take_next_order(self) -> None:
        order, self._next = self._next, None
        if order is None:
            return
        self.order, self._done, self._held, self._pulse_at = order, None, None, -math.inf
        self._lease_until = None if self.fenced else self._claim_until
        self.over = order.role is Role.STOP
        if order.hint:
            self._take_hint(order.hint)
        if order.role is Role.SEARCH:
            self._job.reference = None
        self._moves = None if self.over else self._manoeuvres[order.role](self._job, order)

    def _check_fitness(self, clash: bool) -> None:
        twin = "shares its name with another robot" if clash else None
        unfit = self.benched or twin or self.senses.trouble
        if unfit != self.unfit:
            self._pulse_at = -math.inf
        if unfit and not self.unfit:
            status = OrderStatus.FELL if self.senses.fallen else OrderStatus.ABORTED
            self._post(Report, status=status, detail=unfit)
        self.unfit = unfit

    def _act(self) -> Act | None:
        order = self.order
        if order is None or self.unfit or self.adrift or not self.senses.felt:
            if order and order.role is Role.KICK and self._moves and not self.swinging:
                self._finish(
                    Done(status=OrderStatus.MISS, detail=self.unfit or "it lost the flock")
                )
            # One that may yet move holds on, or it would not learn of a stop in the meantime.
            return Act() if self.senses.felt and not self.benched else None
        rested = self._moves is None and self._now - self._done_at >= self.task.restart_s
        if rested and order.role is Role.SEARCH and not self.fenced:
            self._next = order  # quackd's coordinator expects a search to repeat unasked.
        if order.role is Role.KICK and self._moves:
            if self._lease_until is None:
                return Act()
            if self._now >= self._lease_until:
                self._finish(Done(status=OrderStatus.MISS, detail="its lease ran out"))
        return self._step() if self.senses.fresh else Act()

    def _step(self) -> Act:
        if self._moves is None:
            return Act()
        try:
            act, self._held = self._held or next(self._moves), None
        except StopIteration as ended:
            self._finish(ended.value)
            return Act()
        if act.skill:
            if self._now + timing.SWING_S > (self._lease_until or -math.inf):
                self._held = act
                return Act()
            self._swing_until = self._now + timing.SWING_S
        if act.bid and self._now >= self._bid_at:
            self._bid()
        return act

    def _finish(self, done: Done | None) -> None:
        self._moves, self._done, self._done_at, self._pulse_at = None, done, self._now, -math.inf
        if done is None or self.order is None:
            return
        if isinstance(done.status, OrderStatus):
            self._post(Report, status=done.status, detail=done.detail, ball_moved_m=done.moved_m)
            return
        self._post(
            Verdict,
            target=self.task.target,
            kicker=self.order.kicker or "",
            verdict=done.status,
            moved_m=done.moved_m,
            ref=_as_map(self._job.reference) or {},
            seen=None if done.status == "lost" else _as_map(self.senses.ball),
            frames=self.senses.frames,
        )

    def _bid(self) -> None:
        ball = self.senses.ball_within(math.inf)
        if ball is None:
            return
        self._bid_at = self._now + timing.BEAT_S
        distance_m, bearing_deg = round(abs(ball), 3), round(math.degrees(cmath.phase(ball)), 1)
        if self._arena and self.task.frame_hints:
            spot = self._arena.outward(self.senses.pose.outward(ball))
            where = {"x_m": round(spot.real, 3), "y_m": round(spot.imag, 3)}
            seen = {"by": self._name, "est_dist_m": distance_m, "bearing_deg": bearing_deg}
            self._post(Hint, hint={"target": self.task.target, **where, **seen})
        offer = {"ball_dist_m": distance_m, "bearing_deg": bearing_deg}
        if not self.task.roles:
            self._post(Bid, **offer)
        for role, wanted in self.task.roles.items():
            # It publishes no datasheet, so it can meet no physical need.
            if set(wanted.requires) <= set(PROVIDES) and not wanted.needs:
                self._post(Bid, **offer, role=role, provides=PROVIDES, mobility="legged")

    def _take_hint(self, hint: Sighting) -> None:
        if self._arena and self.task.frame_hints:
            self._job.hinted = self._arena.inward(complex(hint.x_m, hint.y_m))

    def _pulse(self) -> None:
        self._pulse_at = self._now + timing.BEAT_S
        senses, axes = self.senses, self._arena or PlanarPose()
        self._post(Heartbeat, role=self.order.role if self.order else "IDLE", fallen=senses.fallen)
        here, ball = axes.outward(senses.pose.position), senses.ball
        self._post(
            Presence,
            node=self._node,
            stamp=self._now,
            unfit=self.unfit,
            epoch=self.order.seq if self.order else 0,
            done=self._done,
            pose=(*_as_pair(here), round(axes.yaw + senses.pose.yaw, 3)) if senses.fresh else None,
            ball=_as_pair(axes.outward(ball)) if ball is not None and self._sees_ball() else None,
        )

    def _sees_ball(self) -> bool:
        return self.senses.ball_within(timing.BEAT_S) is not None

    def _post(self, kind: Callable[..., FlockMessage], **fields: Any) -> None:
        t = self.timeline.at(self._now)
        self._send(kind(t=t, src=self._name, task_id=self.task_id, **fields))


def _as_pair(point: complex) -> tuple[float, float]:
    return round(point.real, 3), round(point.imag, 3)


def _as_map(point: complex | None) -> dict[str, float] | None:
    return None if point is None else dict(zip(("x_m", "y_m"), _as_pair(point), strict=True))
