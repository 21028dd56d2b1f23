"""How a member moves in each role: searching for the ball, kicking it, giving way and judging.

Each role has a generator. At each tick it reads the estimator and yields an Action, and at the
end it returns the order's result. The Member may pause or discard it at any yield.
All walking is done by robotd's goals.
"""

import math
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from actors.body.ball_gaze import FEET_PITCH_RAD, SCAN_PITCH_RAD, pitch_to
from actors.body.planar_geometry import Point
from actors.flock.kick.pose_and_ball_estimator import Estimator
from actors.flock.timing import KICK_S
from protocols import goal, robot
from protocols.flock_messages import Done, OrderStatus, Role, RoleAssignment, Task
from protocols.method import AnyMethod
from protocols.state import GoalEnd, GoalStatus

HOLD_M_S = 1e-6
"""A speed that is sent in place of zero, and is too slow to cause a step. After someone stops the
robot, robotd refuses only non-zero twists, and that refusal is how a member learns of the stop."""

NEAR_BALL_M = 0.3
BALL_LOST_S = 2.0
KICK_MARGIN_M = 0.05
"""Added to the distance that a kicker must see the ball move, for camera and odometry error."""
RETREAT_M = 0.18
FACING_WITHIN_RAD = 0.35
APPROACH_ATTEMPTS = 3
_KICK_BEGINS_WITHIN_S = 0.5


@dataclass(eq=False)
class GoalRequest:
    method: AnyMethod
    params: goal.GoalParams
    status: GoalStatus | None = None
    """robotd's latest answer. Until there is one, the goal is yet to be started."""


@dataclass(frozen=True)
class Action:
    """What the robot should do until the next tick."""

    goal: GoalRequest | None = None
    head_pitch: float | None = SCAN_PITCH_RAD
    """None leaves the head to the goal."""
    skill: str | None = None
    bid: bool = False  # The ball is in sight, so the member should bid for it.


def robot_calls(action: Action | None) -> list[tuple[AnyMethod, Any]]:
    """The calls to robotd that perform an action. For None, they zero the twist and head pitch."""
    if action is None:
        return [(robot.MOVE, robot.Twist(vx=0.0)), (robot.HEAD, robot.Head(head_pitch=0.0))]
    calls: list[tuple[AnyMethod, Any]] = []
    if action.goal is None:
        calls.append((robot.MOVE, robot.Twist(vx=HOLD_M_S)))
    elif action.goal.status is None:
        calls.append((action.goal.method, action.goal.params))
    else:
        calls.append((goal.KEEP_GOAL, goal.KeepGoal(id=action.goal.status.id)))
    if action.head_pitch is not None:
        calls.append((robot.HEAD, robot.Head(head_pitch=action.head_pitch)))
    if action.skill:
        calls.append((robot.DO, robot.Do(skill=action.skill)))
    return calls


@dataclass
class RunContext:
    """The state that a member's roles share throughout one run."""

    task: Task
    estimator: Estimator
    start_yaw: float | None = None  # The heading that an order's search range is measured from.
    hinted_ball: Point | None = None  # Where another member says that the ball is.
    ball_before_kick: Point | None = None  # Where the ball lay when this member became spotter.


R = TypeVar("R")
Actions = Generator[Action, None, R]
RoleActions = Callable[[RunContext, RoleAssignment], Actions[Done | None]]


def search(run: RunContext, order: RoleAssignment) -> Actions[Done]:
    """Look for the ball in the order's wedge (range of headings), and bid while it is in sight."""
    estimator = run.estimator
    if run.start_yaw is None:
        run.start_yaw = estimator.pose.yaw
    found = yield from _look_nearby(run)
    if not found and order.wedge:
        start, end = math.radians(order.wedge.start_deg), math.radians(order.wedge.end_deg)
        to_start = _shortest_turn(estimator.pose.yaw, run.start_yaw + start)
        to_end = _shortest_turn(estimator.pose.yaw, run.start_yaw + end)
        width = min(abs(end - start), math.tau)
        # Turn to the nearer edge of the wedge, then sweep across to the other edge.
        turns = (to_start, width) if abs(to_start) <= abs(to_end) + 0.01 else (to_end, -width)
        found = yield from _sweep(estimator, *turns)
    elif not found:
        found = yield from _sweep_full_circle(estimator)
    while found:
        yield from _watch_ball(estimator, bid=True)
        found = yield from _find_ball(run)
    return Done(status=OrderStatus.SEARCH_EMPTY)


def kick(run: RunContext, _: RoleAssignment) -> Actions[Done]:
    """Walk to the ball and kick it. If no other member is judging, measure how far it went."""
    estimator = run.estimator
    approach = yield from _approach_ball(run)
    before = estimator.ball
    if approach is None or before is None:
        return Done(status=OrderStatus.MISS, detail="it lost sight of the ball")
    if approach.cause != GoalEnd.REACHED:
        return Done(status=OrderStatus.MISS, detail=f"its approach ended: {approach.cause}")
    foot = approach.foot
    yield Action(skill=f"kick_{foot}", head_pitch=0.0)
    kicked_at = estimator.now
    while estimator.now < kicked_at + (KICK_S if estimator.in_skill else _KICK_BEGINS_WITHIN_S):
        yield Action(head_pitch=0.0)
    if run.task.roles:
        return Done(status=OrderStatus.KICK_DONE, detail=f"kicked with the {foot} foot")
    after = yield from _watch_ball_until_still(run)
    if after is None:
        return Done(status=OrderStatus.MISS, detail="it could not find the ball after the kick")
    moved_m = round((after - before).length, 3)
    far_enough = moved_m >= run.task.success_moved_m + KICK_MARGIN_M
    status = OrderStatus.KICKED if far_enough else OrderStatus.MISS
    return Done(status=status, detail=f"the ball moved {moved_m:.2f} m", moved_m=moved_m)


def give_way(run: RunContext, order: RoleAssignment) -> Actions[None]:
    """Make room for the kicker. Robots cannot see each other, so back away from the ball."""
    estimator = run.estimator
    ball = estimator.relative_ball(BALL_LOST_S)
    if order.retreat or (ball and ball.x > 0 and ball.length < order.min_sep_m):
        pitch = pitch_to(ball) if ball else SCAN_PITCH_RAD
        yield from _follow(GoalRequest(goal.GO_TO, goal.GoTo(x=-RETREAT_M, y=0)), pitch)
    while True:
        yield from _watch_ball(estimator)
        yield Action()


def spot(run: RunContext, order: RoleAssignment) -> Actions[None]:
    """Note where the ball lies before the kick, then give way."""
    run.ball_before_kick = run.ball_before_kick or run.estimator.ball
    yield from give_way(run, order)


def judge(run: RunContext, _: RoleAssignment) -> Actions[Done]:
    """As the spotter (the member that watches the kick), measure how far the ball moved."""
    after = yield from _watch_ball_until_still(run)
    if after is None or run.ball_before_kick is None:
        return Done(status="lost", detail="the spotter lost sight of the ball")
    moved_m = round((after - run.ball_before_kick).length, 3)
    far_enough = moved_m >= run.task.success_moved_m + run.task.judge_margin_m
    detail = f"the spotter saw the ball move {moved_m:.2f} m"
    return Done(status="moved" if far_enough else "not_moved", detail=detail, moved_m=moved_m)


ROLE_ACTIONS: Mapping[Role, RoleActions] = {
    Role.SEARCH: search,
    Role.KICK: kick,
    Role.YIELD: give_way,
    Role.SPOT: spot,
    Role.JUDGE: judge,
}


def _follow(
    request: GoalRequest, head_pitch: float | None, until: Callable[[], bool] = lambda: False
) -> Actions[GoalStatus | None]:
    """Run a goal to its end, or until the condition holds. Returns its last status."""
    while not (request.status and request.status.cause):
        yield Action(request, head_pitch)
        if until():
            break
    return request.status


def _turn(angle: float) -> GoalRequest:
    return GoalRequest(goal.TURN, goal.Turn(angle=angle))


def _approach_ball(run: RunContext) -> Actions[GoalStatus | None]:
    """Returns the last attempt's status, or None if the ball cannot be found."""
    estimator = run.estimator
    status = None
    for _ in range(APPROACH_ATTEMPTS):
        if not estimator.relative_ball(BALL_LOST_S) and not (yield from _find_ball(run)):
            return None
        ball = estimator.relative_ball() or Point()
        if abs(ball.bearing) > 2 * FACING_WITHIN_RAD:
            yield from _follow(_turn(ball.bearing), pitch_to(ball))
        request = GoalRequest(goal.APPROACH, goal.Approach(foot=run.task.kick_leg))
        status = yield from _follow(request, None)
        if status and status.cause in (GoalEnd.REACHED, GoalEnd.BLOCKED):
            break
    return status


def _watch_ball(
    estimator: Estimator, until: float = math.inf, *, bid: bool = False
) -> Actions[None]:
    """Keep facing the ball, for as long as it is in sight."""
    turn = None
    while estimator.now < until and (ball := estimator.relative_ball(BALL_LOST_S)):
        if turn is None or (turn.status and turn.status.cause):
            turn = _turn(ball.bearing) if abs(ball.bearing) > FACING_WITHIN_RAD else None
        yield Action(turn, pitch_to(ball), bid=bid)


def _watch_ball_until_still(run: RunContext) -> Actions[Point | None]:
    """Find the ball, then watch it for up to 4 s. Returns its last position, or None if unseen."""
    estimator = run.estimator
    started_at = estimator.now
    if not (yield from _find_ball(run)):
        return None
    for _ in range(4):
        before = estimator.ball
        yield from _watch_ball(estimator, estimator.now + 1.0)
        if before is None or estimator.ball is None or (estimator.ball - before).length < 0.05:
            break
    return estimator.ball if estimator.ball_seen_at >= started_at else None


def _find_ball(run: RunContext) -> Actions[bool]:
    return (yield from _look_nearby(run)) or (yield from _sweep_full_circle(run.estimator))


def _look_nearby(run: RunContext) -> Actions[bool]:
    """Look ahead, then down if the ball may be near, then towards where another member saw it.

    Returns True as soon as the ball is seen.
    """
    estimator = run.estimator
    ball = estimator.relative_ball()
    may_be_near = ball is None or ball.length < NEAR_BALL_M
    for pitch in (SCAN_PITCH_RAD, FEET_PITCH_RAD) if may_be_near else (SCAN_PITCH_RAD,):
        started_at = estimator.now
        last_frame = estimator.frame_count + 3
        while estimator.now < started_at + 1.0 or estimator.frame_count < last_frame:
            yield Action(head_pitch=pitch)
            if estimator.ball_seen_at > started_at:
                return True
    if run.hinted_ball is None:
        return False
    return (yield from _sweep(estimator, estimator.pose.to_local(run.hinted_ball).bearing))


def _sweep_full_circle(estimator: Estimator) -> Actions[bool]:
    """The turn starts towards the side on which the ball was last seen."""
    ball = estimator.relative_ball()
    return _sweep(estimator, math.copysign(math.tau, ball.y) if ball else math.tau)


def _sweep(estimator: Estimator, *angles: float) -> Actions[bool]:
    """Turn through each angle in order. Returns True as soon as the ball is seen."""
    started_at = estimator.now

    def sees_ball() -> bool:
        return estimator.ball_seen_at > started_at

    for angle in angles:
        if abs(angle) > FACING_WITHIN_RAD / 2:
            yield from _follow(_turn(angle), SCAN_PITCH_RAD, until=sees_ball)
        if sees_ball():
            return True
    return False


def _shortest_turn(from_yaw: float, to_yaw: float) -> float:
    return math.remainder(to_yaw - from_yaw, math.tau)
