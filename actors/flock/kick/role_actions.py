"""How a member moves in each role: searching for the ball, kicking it, giving way and judging.

Each role has a generator. At each tick it reads the estimator and yields an Action, and at the
end it returns the order's result. The Member may pause or discard it at any yield.
"""

import math
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from actors.body.planar_geometry import Point
from actors.flock.kick.pose_and_ball_estimator import Estimator
from actors.flock.timing import KICK_S
from protocols import robot
from protocols.flock_messages import Done, OrderStatus, Role, RoleAssignment, Task
from protocols.method import AnyMethod

FORWARD_M_S = 0.12
BACKWARD_M_S = -0.06
SIDESTEP_M_S = 0.03
TURN_RAD_S = 0.6
HOLD_M_S = 1e-6
"""A speed that is sent in place of zero, and is too slow to cause a step. After someone stops the
robot, robotd refuses only non-zero twists, and that refusal is how a member learns of the stop."""

SCAN_PITCH_RAD = 0.45
FEET_PITCH_RAD = 1.0
CAMERA_HEIGHT_M = 0.22
KICK_POINT = Point(0.088, 0.045)
"""Where the ball must lie for a left-footed kick, in the trunk's frame, with the head down."""
WALKING_TOLERANCE = Point(0.006, 0.012)
"""The robot walks until the ball is this close to the kick point, along each axis."""
STANDING_TOLERANCE = Point(0.017, 0.02)
"""The robot kicks if the ball is still this close once its body has stopped swaying."""
NEAR_BALL_M = 0.3
BALL_VISIBLE_S = 0.6
BALL_LOST_S = 2.0
KICK_MARGIN_M = 0.05
"""Added to the distance that a kicker must see the ball move, for camera and odometry error."""
RETREAT_S = 3.0


@dataclass(frozen=True)
class Action:
    """What the robot should do until the next tick."""

    vx: float = 0.0
    vy: float = 0.0
    vyaw: float = 0.0
    head_pitch: float = SCAN_PITCH_RAD
    skill: str | None = None
    bid: bool = False  # The ball is in sight, so the member should bid for it.


def robot_calls(action: Action | None) -> list[tuple[AnyMethod, Any]]:
    """The calls to robotd that perform an action. For None, they zero the twist and head pitch."""
    if action is None:
        return [(robot.MOVE, robot.Twist(vx=0.0)), (robot.HEAD, robot.Head(head_pitch=0.0))]
    calls: list[tuple[AnyMethod, Any]] = [
        (robot.MOVE, robot.Twist(vx=action.vx or HOLD_M_S, vy=action.vy, vyaw=action.vyaw)),
        (robot.HEAD, robot.Head(head_pitch=action.head_pitch)),
    ]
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
        while ball := estimator.relative_ball(BALL_LOST_S):
            yield _face(ball, bid=True)
        found = yield from _find_ball(run)
    return Done(status=OrderStatus.SEARCH_EMPTY)


def kick(run: RunContext, _: RoleAssignment) -> Actions[Done]:
    """Walk to the ball and kick it. If no other member is judging, measure how far it went."""
    foot = yield from _approach_ball(run)
    before = run.estimator.ball
    if foot is None or before is None:
        return Done(status=OrderStatus.MISS, detail="it lost sight of the ball")
    yield Action(skill=f"kick_{foot}")
    yield from _stand(run.estimator, KICK_S, SCAN_PITCH_RAD)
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
    until = estimator.now + RETREAT_S
    while estimator.now < until:
        ball = estimator.relative_ball(BALL_LOST_S)
        too_close = ball and ball.x > 0 and ball.length < order.min_sep_m
        if not (order.retreat or too_close):
            break
        yield Action(vx=BACKWARD_M_S, head_pitch=_pitch_to(ball) if ball else SCAN_PITCH_RAD)
    while True:
        ball = estimator.relative_ball(BALL_LOST_S)
        yield _face(ball) if ball else Action()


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


def _approach_ball(run: RunContext) -> Actions[str | None]:
    """Walk until the ball is at one foot's kick point. Returns "left" or "right".

    Returns None if the ball is lost.
    """
    side = 1 if run.task.kick_leg == "left" else -1
    while True:
        ball = run.estimator.relative_ball(BALL_LOST_S)
        if ball is None:
            if not (yield from _find_ball(run)):
                return None
            continue
        if ball.length < NEAR_BALL_M and ball.y * side < -STANDING_TOLERANCE.y:
            side = -side  # The ball is in front of the other foot, so kick with that one.
        kick_point = Point(KICK_POINT.x, KICK_POINT.y * side)
        if not _within(ball - kick_point, WALKING_TOLERANCE):
            yield _steer(ball, kick_point)
            continue
        yield from _stand(run.estimator, 0.8, FEET_PITCH_RAD)
        ball = run.estimator.relative_ball(BALL_VISIBLE_S)
        if ball and _within(ball - kick_point, STANDING_TOLERANCE):
            return "left" if side > 0 else "right"


def _within(error: Point, tolerance: Point) -> bool:
    return abs(error.x) <= tolerance.x and abs(error.y) <= tolerance.y


def _steer(ball: Point, kick_point: Point) -> Action:
    """Turn until the ball is straight ahead of the kicking foot, and walk towards it."""
    wanted_bearing = math.asin(_clip(kick_point.y / max(ball.length, kick_point.length), 1))
    turn = ball.bearing - wanted_bearing
    gap_m = ball.x - kick_point.x
    vx = max(BACKWARD_M_S, min(FORWARD_M_S, math.copysign(0.045, gap_m) + 0.8 * gap_m))
    if gap_m > 0:
        vx *= max(0.0, 1 - abs(turn) / 0.7)  # Slow down while there is still far to turn.
    vy = _clip(ball.y - kick_point.y, SIDESTEP_M_S) if ball.length < NEAR_BALL_M else 0.0
    return Action(vx, vy, _clip(1.5 * turn, TURN_RAD_S), _pitch_to(ball))


def _face(ball: Point, *, bid: bool = False) -> Action:
    vyaw = _clip(1.5 * ball.bearing, TURN_RAD_S) if abs(ball.bearing) > 0.25 else 0.0
    return Action(vyaw=vyaw, head_pitch=_pitch_to(ball), bid=bid)


def _watch_ball_until_still(run: RunContext) -> Actions[Point | None]:
    """Find the ball, then watch it for up to 4 s. Returns its last position, or None if unseen."""
    estimator = run.estimator
    started_at = estimator.now
    if not (yield from _find_ball(run)):
        return None
    for _ in range(4):
        before = estimator.ball
        until = estimator.now + 1.0
        while estimator.now < until and (ball := estimator.relative_ball(BALL_LOST_S)):
            yield _face(ball)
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
    for angle in angles:
        started_at = estimator.now
        give_up_at = started_at + 3 * abs(angle) / TURN_RAD_S + 1
        turned = 0.0
        while turned < abs(angle) - 0.1 and estimator.now < give_up_at:
            yaw = estimator.pose.yaw
            yield Action(vyaw=math.copysign(TURN_RAD_S, angle))
            if estimator.ball_seen_at > started_at:
                return True
            turned += _shortest_turn(yaw, estimator.pose.yaw) * math.copysign(1, angle)
    return False


def _stand(estimator: Estimator, duration_s: float, head_pitch: float) -> Actions[None]:
    until = estimator.now + duration_s
    while estimator.now < until:
        yield Action(head_pitch=head_pitch)


def _shortest_turn(from_yaw: float, to_yaw: float) -> float:
    return math.remainder(to_yaw - from_yaw, math.tau)


def _pitch_to(ball: Point) -> float:
    return max(0.3, min(FEET_PITCH_RAD, math.atan2(CAMERA_HEIGHT_M, ball.length)))


def _clip(value: float, limit: float) -> float:
    return max(-limit, min(limit, value))
