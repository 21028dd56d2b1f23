"""This robot's part in one run: it carries out the coordinator's orders and reports the results.

An order is a ROLE message addressed to this member. The member commands motion only while it has no
fault, its sensor data is fresh and it is in contact with the coordinator. As the kicker it also
needs a lease (a permission from the coordinator that expires), which it checks on its own clock.
A kick that has begun is not aborted.

The coordinator is either ours or that of quackd, third-party software with the same base protocol.
"""

import math
from collections.abc import Mapping
from functools import partial

from actors.body.planar_geometry import PlanarPose, Point
from actors.flock import timing
from actors.flock.coordinator import Host, Mandate
from actors.flock.kick.coordinator import KickCoordinator
from actors.flock.kick.pose_and_ball_estimator import Estimator
from actors.flock.kick.role_actions import Action, Actions, RoleActions, RunContext
from actors.flock.member import Member
from protocols import flock_messages as msg
from protocols.flock_messages import Done, FlockMessage, OrderStatus, Role, RoleAssignment
from protocols.robot import CommandResult
from protocols.state import GoalEnd

_ORDINARY_GOAL_CAUSES = {None, *GoalEnd} - {GoalEnd.TAKEN_OVER}
"""Any other cause, such as a stop or a takeover, takes the member out of the run."""
PROVIDES = ("gaze", "go_to", "kick", "move", "observe", "search_scan", "stop")
"""The abilities that this robot lists in its bids, by quackd's names for them."""


class KickMember(Member):
    """`odometry_origin` is where this robot's odometry frame lies in the flock's shared frame."""

    def __init__(
        self,
        host: Host,
        announcement: msg.TaskAnnouncement,
        now: float,
        role_actions: Mapping[Role, RoleActions],
        odometry_origin: PlanarPose | None,
    ) -> None:
        super().__init__(host, announcement, announcement.task.timeout_s, now)
        self.name = host.name
        self.task = announcement.task
        self.role_actions = role_actions
        self.odometry_origin = odometry_origin
        self.estimator = Estimator(now)
        self.order: RoleAssignment | None = None
        self._fault: str | None = None  # Why it cannot take orders at the moment.
        self._context = RunContext(self.task, self.estimator)
        self._next_order: RoleAssignment | None = None
        self._actions: Actions[Done | None] | None = None
        self._postponed_kick: Action | None = None
        self._result: Done | None = None
        self._result_at = self.now
        self._lease_until: float | None = None
        self._claim_until = -math.inf
        self._kicking_until = -math.inf
        self._next_bid_at = -math.inf

    @property
    def can_be_interrupted(self) -> bool:
        return self.now >= self._kicking_until

    def make_coordinator(self, mandate: Mandate, now: float) -> KickCoordinator:
        return KickCoordinator(self.task, self.host, mandate, now)

    def describe(self) -> str:
        if self._fault or self.coordinator_lost:
            return f"out: it {self._fault or 'does not hear the flock'}"
        return self.order.role.lower() if self.order else "waiting for orders"

    def on_robot_reply(self, action: Action, reply: CommandResult) -> None:
        if not reply.accepted:
            self.on_command_refused(reply.reason or "no reason given")
        elif reply.goal and reply.goal.cause not in _ORDINARY_GOAL_CAUSES:
            self.on_command_refused(reply.goal.reason or "no reason given")
        elif reply.goal and action.goal:
            action.goal.status = reply.goal

    def on_command_refused(self, reason: str) -> None:
        """Leave the run for good, so that the flock cannot move a robot that someone stopped."""
        self.withdraw(f"has left the run: {reason.partition(':')[0][:200]}")

    def _act(self, *, duplicate_name: bool) -> Action | None:
        """What the robot should do now. None means that the flock is not driving the robot."""
        self.estimator.now = self.now
        self._update_fault(duplicate_name)
        if self.can_be_interrupted and self._next_order and not self.finished:
            self._start_order(self._next_order)
        return None if self.finished else self._choose_action()

    def _on_task_message(self, message: FlockMessage, now: float) -> None:
        match message:
            case RoleAssignment(duck=self.name) if self._is_new(message):
                self._next_order = message
            case msg.Hint() if message.src != self.name:
                self._on_hint(message.hint)
            case msg.Claim(kicker=self.name) if not self.fenced:
                age_s = now + self._run_clock_offset_s - message.t
                self._claim_until = now + message.lease_s - age_s
            case msg.Grant(holder=self.host.node_id) if self._is_for_order(message):
                until = min(message.stamp, now) + message.lease_s
                if until > max(now, self._lease_until or now):
                    self._lease_until = until

    def _is_for_order(self, grant: msg.Grant) -> bool:
        return self.order is not None and grant.epoch == self.order.seq

    def _is_new(self, order: RoleAssignment) -> bool:
        newest = self._next_order or self.order
        if newest is None:
            return True
        if self.fenced:
            return order.seq > newest.seq
        return (order.t, order.seq) >= (newest.t, newest.seq) and order != newest

    def _start_order(self, order: RoleAssignment) -> None:
        self.order = order
        self._next_order = None
        self._result = None
        self._postponed_kick = None
        self._next_status_at = -math.inf
        self._lease_until = None if self.fenced else self._claim_until
        self.finished = order.role is Role.STOP
        if order.hint:
            self._on_hint(order.hint)
        if order.role is Role.SEARCH:
            self._context.ball_before_kick = None
        self._actions = (
            None if self.finished else self.role_actions[order.role](self._context, order)
        )

    def _update_fault(self, duplicate_name: bool) -> None:
        name_fault = "shares its name with another robot" if duplicate_name else None
        fault = self.withdrawn or name_fault or self.estimator.fault
        if fault != self._fault:
            self._next_status_at = -math.inf
        if fault and not self._fault:
            status = OrderStatus.FELL if self.estimator.fallen else OrderStatus.ABORTED
            self._publish(msg.Report, status=status, detail=fault)
        self._fault = fault

    def _choose_action(self) -> Action | None:
        order = self.order
        is_kicker = order and order.role is Role.KICK and self._actions
        if order is None or self._fault or self.coordinator_lost or not self.estimator.has_state:
            if is_kicker and self.can_be_interrupted:
                detail = self._fault or "it lost the flock"
                self._finish_order(Done(status=OrderStatus.MISS, detail=detail))
            # A member that has not withdrawn keeps commanding a standstill. If someone stops the
            # robot meanwhile, robotd refuses that command, and the member leaves the run.
            return Action() if self.estimator.has_state and not self.withdrawn else None
        restart_due = self._actions is None and self.now - self._result_at >= self.task.restart_s
        if restart_due and order.role is Role.SEARCH and not self.fenced:
            self._next_order = order  # quackd's coordinator expects members to repeat a search.
        if is_kicker:
            if self._lease_until is None:
                return Action()
            if self.now >= self._lease_until:
                self._finish_order(Done(status=OrderStatus.MISS, detail="its lease ran out"))
        return self._next_action()

    def _next_action(self) -> Action:
        if self._actions is None or not self.estimator.fresh:
            return Action()
        try:
            action = self._postponed_kick or next(self._actions)
        except StopIteration as stop:
            self._finish_order(stop.value)
            return Action()
        if action.skill:
            if self.now + timing.KICK_S > (self._lease_until or -math.inf):
                self._postponed_kick = action
                return Action(head_pitch=action.head_pitch)
            self._postponed_kick = None
            self._kicking_until = self.now + timing.KICK_S
        if action.bid and self.now >= self._next_bid_at:
            self._bid()
        return action

    def _finish_order(self, result: Done | None) -> None:
        self._actions = None
        self._result = result
        self._result_at = self.now
        self._next_status_at = -math.inf
        if result is None or self.order is None:
            return
        status = result.status
        if isinstance(status, OrderStatus):
            self._publish(
                msg.Report, status=status, detail=result.detail, ball_moved_m=result.moved_m
            )
            return
        self._publish(
            msg.Verdict,
            target=self.task.target,
            kicker=self.order.kicker or "",
            verdict=status,
            moved_m=result.moved_m,
            ref=_coordinates(self._context.ball_before_kick) or {},
            seen=None if status == "lost" else _coordinates(self.estimator.ball),
            frames=self.estimator.frame_count,
        )

    def _bid(self) -> None:
        ball = self.estimator.relative_ball()
        if ball is None:
            return
        self._next_bid_at = self.now + timing.HEARTBEAT_S
        distance_m = round(ball.length, 3)
        bearing_deg = round(math.degrees(ball.bearing), 1)
        if self.odometry_origin and self.task.frame_hints:
            x, y = self.odometry_origin.to_parent(self.estimator.pose.to_parent(ball)).rounded()
            seen = {"by": self.name, "est_dist_m": distance_m, "bearing_deg": bearing_deg}
            self._publish(msg.Hint, hint={"target": self.task.target, "x_m": x, "y_m": y, **seen})
        bid = partial(self._publish, msg.Bid, ball_dist_m=distance_m, bearing_deg=bearing_deg)
        if not self.task.roles:
            bid()
        for role, wanted in self.task.roles.items():
            # Skip a role that has `needs`: quackd checks them against the bid's `datasheet`
            # field, which this robot leaves empty.
            if set(wanted.requires) <= set(PROVIDES) and not wanted.needs:
                bid(role=role, provides=PROVIDES, mobility="legged")

    def _on_hint(self, hint: msg.Sighting) -> None:
        if self.odometry_origin and self.task.frame_hints:
            self._context.hinted_ball = self.odometry_origin.to_local(Point(hint.x_m, hint.y_m))

    def _send_status(self) -> None:
        """Send quackd's heartbeat and our own presence message."""
        estimator = self.estimator
        role = self.order.role if self.order else "IDLE"
        self._publish(msg.Heartbeat, role=role, fallen=estimator.fallen)
        origin = self.odometry_origin or PlanarPose()
        x, y = origin.to_parent(estimator.pose.position).rounded()
        ball = estimator.relative_ball(timing.HEARTBEAT_S) and estimator.ball
        self._send_presence(
            unfit=self._fault,
            epoch=self.order.seq if self.order else 0,
            done=self._result,
            pose=(x, y, round(origin.yaw + estimator.pose.yaw, 3)) if estimator.fresh else None,
            ball=origin.to_parent(ball).rounded() if ball else None,
        )


def _coordinates(point: Point | None) -> dict[str, float] | None:
    return dict(zip(("x_m", "y_m"), point.rounded(), strict=True)) if point else None
