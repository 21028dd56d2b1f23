"""Runs one goal at a time as its caller's twists, and ends it with a reason.

A goal's twist goes through the command filter like any other, dated at the caller's latest
`robot.keepGoal`. So the deadman, the lease and every limit bind it even if this code is wrong.
"""

from dataclasses import dataclass, field

from actors.body.joints import Angles
from actors.body.planar_geometry import PlanarPose
from actors.robot.arbiter import BodyPart, CommandArbiter
from actors.robot.command_filter import CommandFilter, Setpoint
from actors.robot.goals.follower import Follower
from actors.robot.goals.gait_tracker import GaitTracker
from actors.robot.goals.targets import BallSighting, BallTarget, Target
from actors.robot.policy.command import HEAD_HOME, ZERO
from actors.runtime.rpc_messages import Caller
from protocols.robot import Refusal
from protocols.session import Peer
from protocols.state import Driver, GoalEnd, GoalStatus

ENDED_GOALS_KEPT = 4
_BALL_TIMEOUT_S = 90.0
_TIMEOUT_S = 30.0
_TIMEOUT_S_PER_M = 20.0
_TIMEOUT_S_PER_RAD = 3.0
_LOOK_AHEAD_AFTER_S = 0.5


@dataclass
class Goal:
    id: int
    owner: Caller
    follower: Follower
    kept_at: float
    deadline: float

    @property
    def body_parts(self) -> tuple[BodyPart, ...]:
        looks = isinstance(self.follower.target, BallTarget)
        return (BodyPart.LEGS, BodyPart.HEAD) if looks else (BodyPart.LEGS,)

    def status(self, cause: str | None = None, reason: str | None = None) -> GoalStatus:
        target = self.follower.target
        gap = self.follower.gap
        return GoalStatus(
            id=self.id,
            kind=target.kind,
            cause=cause,
            reason=reason,
            remaining_m=round(gap.offset.length, 3) if gap else None,
            remaining_rad=round(gap.turn, 3) if gap and gap.turn is not None else None,
            foot=target.foot if isinstance(target, BallTarget) else None,
        )


@dataclass
class GoalState:
    running: Goal | None = None
    ended: list[GoalStatus] = field(default_factory=list)
    """The latest is last. A caller learns of an ending only at its next call, so a few are kept."""


class GoalDriver:
    def __init__(
        self, state: GoalState, arbiter: CommandArbiter, command_filter: CommandFilter, hz: float
    ) -> None:
        self.state = state
        self._arbiter = arbiter
        self._filter = command_filter
        self._tick_s = 1 / hz

    @property
    def latest(self) -> GoalStatus | None:
        state = self.state
        return state.running.status() if state.running else next(reversed(state.ended), None)

    def start(
        self, target: Target, owner: Caller, pose: PlanarPose, timeout_s: float | None, now: float
    ) -> Goal:
        self.end_for(owner, "a new goal")
        follower = Follower(target, GaitTracker(pose, pose), pose)
        # Seeded from the clock, so ids stay unique across restarts.
        goal_id = max([round(now * 1000), *(each.id + 1 for each in self.state.ended)])
        deadline = now + (timeout_s or _default_timeout_s(follower))
        self.state.running = Goal(goal_id, owner, follower, now, deadline)
        return self.state.running

    def keep(self, goal: Goal, asked_at: float) -> None:
        goal.kept_at = asked_at
        for part in goal.body_parts:
            self._arbiter.grant(part, goal.owner, asked_at)

    def end(self, cause: GoalEnd | Refusal, reason: str, by: Peer | None = None) -> None:
        """Does nothing if no goal is running."""
        goal = self.state.running
        if goal is None:
            return
        status = goal.status(cause.value, reason).model_copy(update={"by": Driver.of(by)})
        self.state.ended = [*self.state.ended, status][-ENDED_GOALS_KEPT:]
        self.state.running = None
        # The filter's own deadman zeroes the twist, and reports that as a limit.
        if self._filter.state.setpoint.sender == goal.owner and cause is not GoalEnd.DEADMAN:
            self._filter.stop()

    def end_for(self, caller: Caller, command: str) -> None:
        """End the goal, because `caller` now uses the legs for something else."""
        if self.state.running and self.state.running.owner == caller:
            self.end(GoalEnd.CANCELLED, f"its caller replaced it with {command}")
        else:
            self.end(GoalEnd.TAKEN_OVER, f"taken over by {caller.peer}", caller.peer)

    def end_if_abandoned(self, now: float) -> None:
        """End a goal whose caller has gone silent, or has lost a lease."""
        goal = self.state.running
        if goal is None:
            return
        if now - goal.kept_at > self._filter.deadman_s:
            silence_ms = round(self._filter.deadman_s * 1000)
            self.end(GoalEnd.DEADMAN, f"its caller did not keep it running for {silence_ms} ms")
        for part in goal.body_parts:
            holder = self._arbiter.holder(part, now)
            if holder is None:
                self.end(GoalEnd.DEADMAN, "its caller went silent or disconnected")
            elif holder != goal.owner:
                self.end_for(holder, "another command")

    def on_sighting(self, sighting: BallSighting, now: float) -> None:
        goal = self.state.running
        follower = goal.follower if goal else None
        if not follower or not isinstance(follower.target, BallTarget):
            return
        if sighting.refused:
            self.end(Refusal.NO_CONSENT, 'the camera is closed: run "robotctl consent on"')
        elif follower.arrived_at is None:
            follower.target.on_sighting(sighting, follower.gait.smoothed, now)

    def track(self, pose: PlanarPose, joints: Angles, now: float) -> None:
        """Call this at each tick, before `step`."""
        if goal := self.state.running:
            goal.follower.gait.update(pose, self._filter.state.output.twist, self._tick_s)
            goal.follower.track_head(joints, now)

    def step(self, now: float, *, frozen: bool, hot: bool, max_vx: float) -> bool:
        """Set the twist for this tick. True if the depth guard, which allows `max_vx`, cut it.

        While it is `frozen`, as during a skill, the goal waits.
        """
        goal = self.state.running
        if goal is None:
            return False
        follower = goal.follower
        (back, forward), *others = ranges = self._filter.ranges_in_force(hot=hot)
        velocity = ZERO if frozen else follower.velocity(ranges, now, self._tick_s)
        twist = follower.gait.command_for(velocity, ranges)
        guarded = twist[0] > max_vx
        if guarded:
            twist = follower.gait.command_for(velocity, ((back, min(forward, max_vx)), *others))
        self._filter.state.setpoint = Setpoint(twist, goal.owner, goal.kept_at)
        self._point_head(goal, now, guarded=guarded)
        self._end_if_done(goal, now, guarded=guarded)
        return guarded

    def _point_head(self, goal: Goal, now: float, *, guarded: bool) -> None:
        follower = goal.follower
        head_is_free = self._arbiter.holder(BodyPart.HEAD, now) in (None, goal.owner)
        if isinstance(follower.target, BallTarget):
            on_its_way = follower.arrived_at is None
            pitch = follower.target.head_pitch(follower.gait.smoothed) if on_its_way else 0.0
            yaw = follower.target.head_yaw(follower.gait.smoothed) if on_its_way else 0.0
            self._filter.aim_head(self._filter.clip_head((0.0, pitch, yaw, 0.0)))
        elif guarded and follower.stalled_s > _LOOK_AHEAD_AFTER_S and head_is_free:
            # The depth sensor is in the head, which may be turned away from the path.
            self._filter.aim_head(HEAD_HOME)

    def _end_if_done(self, goal: Goal, now: float, *, guarded: bool) -> None:
        follower = goal.follower
        if follower.is_done(now):
            self.end(GoalEnd.REACHED, "reached")
        elif follower.blocked and guarded:
            reason = 'blocked: the depth guard holds it back, and "robotctl health" says why'
            self.end(GoalEnd.BLOCKED, reason)
        elif follower.blocked:
            causes = (
                "it does not move at the speed that is allowed",
                self._filter.envelope.dead_band,
            )
            self.end(GoalEnd.BLOCKED, "blocked: " + ": ".join(map(str, filter(None, causes))))
        elif isinstance(follower.target, BallTarget) and (lost := follower.target.why_lost(now)):
            self.end(GoalEnd.LOST_TARGET, lost)
        elif now >= goal.deadline:
            self.end(GoalEnd.TIMED_OUT, "its time ran out")


def _default_timeout_s(follower: Follower) -> float:
    gap = follower.gap
    if gap is None:
        return _BALL_TIMEOUT_S
    walk_s = _TIMEOUT_S_PER_M * gap.offset.length
    return _TIMEOUT_S + walk_s + _TIMEOUT_S_PER_RAD * abs(gap.turn or 0.0)
