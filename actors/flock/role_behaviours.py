"""How a member carries out each order.

A manoeuvre is a generator. It reads the senses, yields what the body should do until the next
tick, and returns how the order ended. Its member may pause or drop it at any yield.
"""

import cmath
import math
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from actors.flock.estimator import Estimator, turn_between
from actors.flock.timing import SWING_S
from protocols.flock_messages import Done, OrderStatus, Role, RoleAssignment, Task

WALK, BACK, SIDESTEP, TURN = 0.12, -0.06, 0.03, 0.6
"""The top speeds, in m/s and rad/s. robotd may allow less."""
SCAN_PITCH, FEET_PITCH = 0.45, 1.0
EYE_HEIGHT = 0.22
SWEET_SPOT = 0.088 + 0.045j
"""Where the ball should lie for the left foot, from the trunk of a duck that is looking down."""
AIM, REACH = 0.006 + 0.012j, 0.017 + 0.02j
"""How near to that it walks, and how near it must be once it has rocked to a stand."""
CLOSE_M = 0.3
IN_SIGHT_S, LOST_S = 0.6, 2.0
SURE_BY_M = 0.05
"""A kicker's own sighting must beat the goal by this, for the camera's and the odometry's error."""
RETREAT_S = 3.0


@dataclass(frozen=True)
class Act:
    vx: float = 0.0
    vy: float = 0.0
    vyaw: float = 0.0
    pitch: float = SCAN_PITCH
    skill: str | None = None
    bid: bool = False
    """The ball is in sight, and worth a bid."""


@dataclass
class Job:
    """What lasts from one order of a run to the next."""

    task: Task
    senses: Estimator
    zero_yaw: float | None = None
    """The heading that wedges are measured from."""
    hinted: complex | None = None
    """Where another member says the ball is."""
    reference: complex | None = None
    """Where the ball lay when this member became the spotter."""


R = TypeVar("R")
Moves = Generator[Act, None, R]
Manoeuvre = Callable[[Job, RoleAssignment], Moves[Done | None]]


def search(job: Job, order: RoleAssignment) -> Moves[Done]:
    """Bid for as long as the ball is in sight."""
    senses = job.senses
    if job.zero_yaw is None:
        job.zero_yaw = senses.pose.yaw
    found = yield from _look_about(job)
    if not found and order.wedge:
        start, end = math.radians(order.wedge.start_deg), math.radians(order.wedge.end_deg)
        near, far = (turn_between(senses.pose.yaw, job.zero_yaw + edge) for edge in (start, end))
        width = min(abs(end - start), math.tau)
        lead, across = (near, width) if abs(near) <= abs(far) + 0.01 else (far, -width)
        found = (yield from _sweep(senses, lead)) or (yield from _sweep(senses, across))
    elif not found:
        found = yield from _sweep(senses, _circle(senses))
    while found:
        while (ball := senses.ball_within(LOST_S)) is not None:
            yield _facing(ball, bid=True)
        found = yield from _find(job)
    return Done(status=OrderStatus.SEARCH_EMPTY)


def kick(job: Job, _: RoleAssignment) -> Moves[Done]:
    senses, task = job.senses, job.task
    foot = yield from _walk_up(job)
    if foot is None or (before := senses.ball) is None:
        return Done(status=OrderStatus.MISS, detail="it lost sight of the ball")
    yield Act(skill=f"kick_{foot}")
    yield from _stand(senses, SWING_S)
    if task.roles:
        return Done(status=OrderStatus.KICK_DONE, detail=f"kicked with the {foot} foot")
    after = yield from _where_it_rests(job)
    if after is None:
        return Done(status=OrderStatus.MISS, detail="it could not find the ball after the kick")
    moved_m = round(abs(after - before), 3)
    status = OrderStatus.KICKED if moved_m >= task.success_moved_m + SURE_BY_M else OrderStatus.MISS
    return Done(status=status, detail=f"the ball moved {moved_m:.2f} m", moved_m=moved_m)


def give_way(job: Job, order: RoleAssignment) -> Moves[None]:
    """Ducks cannot see where each other are, so it keeps its distance from the ball."""
    senses = job.senses
    until = senses.now + RETREAT_S
    while senses.now < until:
        ball = senses.ball_within(LOST_S)
        crowding = ball is not None and ball.real > 0 and abs(ball) < order.min_sep_m
        if not (order.retreat or crowding):
            break
        yield Act(vx=BACK, pitch=SCAN_PITCH if ball is None else _pitch_for(ball))
    while True:
        ball = senses.ball_within(LOST_S)
        yield Act() if ball is None else _facing(ball)


def spot(job: Job, order: RoleAssignment) -> Moves[None]:
    if job.reference is None:
        job.reference = job.senses.ball
    yield from give_way(job, order)


def judge(job: Job, _: RoleAssignment) -> Moves[Done]:
    after = yield from _where_it_rests(job)
    if after is None or job.reference is None:
        return Done(status="lost", detail="the spotter lost sight of the ball")
    moved_m = round(abs(after - job.reference), 3)
    enough = moved_m >= job.task.success_moved_m + job.task.judge_margin_m
    detail = f"the spotter saw the ball move {moved_m:.2f} m"
    return Done(status="moved" if enough else "not_moved", detail=detail, moved_m=moved_m)


MANOEUVRES: Mapping[Role, Manoeuvre] = {
    Role.SEARCH: search,
    Role.KICK: kick,
    Role.YIELD: give_way,
    Role.SPOT: spot,
    Role.JUDGE: judge,
}


def _walk_up(job: Job) -> Moves[str | None]:
    """Until it stands with the ball before a foot, which it names. None if the ball is lost."""
    senses = job.senses
    side = 1 if job.task.kick_leg == "left" else -1
    while True:
        ball = senses.ball_within(LOST_S)
        if ball is None:
            if not (yield from _find(job)):
                return None
            continue
        if abs(ball) < CLOSE_M and ball.imag * side < -REACH.imag:
            side = -side
        spot = complex(SWEET_SPOT.real, SWEET_SPOT.imag * side)
        if not _is_near(ball - spot, AIM):
            yield _toward(ball, spot)
            continue
        yield from _stand(senses, 0.8, FEET_PITCH)
        ball = senses.ball_within(IN_SIGHT_S)
        if ball is not None and _is_near(ball - spot, REACH):
            return "left" if side > 0 else "right"


def _is_near(error: complex, reach: complex) -> bool:
    return abs(error.real) <= reach.real and abs(error.imag) <= reach.imag


def _toward(ball: complex, spot: complex) -> Act:
    """Turn until the ball is on the foot's line, and walk along that."""
    off = cmath.phase(ball) - math.asin(_clip(spot.imag / max(abs(ball), abs(spot)), 1))
    gap = ball.real - spot.real
    speed = max(BACK, min(WALK, math.copysign(0.045, gap) + 0.8 * gap))
    sidestep = _clip(ball.imag - spot.imag, SIDESTEP) if abs(ball) < CLOSE_M else 0.0
    ahead = max(0.0, 1 - abs(off) / 0.7) if gap > 0 else 1.0
    return Act(speed * ahead, sidestep, _clip(1.5 * off, TURN), _pitch_for(ball))


def _facing(ball: complex, *, bid: bool = False) -> Act:
    off = cmath.phase(ball)
    vyaw = _clip(1.5 * off, TURN) if abs(off) > 0.25 else 0.0
    return Act(vyaw=vyaw, pitch=_pitch_for(ball), bid=bid)


def _where_it_rests(job: Job) -> Moves[complex | None]:
    """Follow the ball until it has all but stopped."""
    senses, since = job.senses, job.senses.now
    if not (yield from _find(job)):
        return None
    for _ in range(4):
        before, until = senses.ball, senses.now + 1.0
        while senses.now < until and (ball := senses.ball_within(LOST_S)) is not None:
            yield _facing(ball)
        if before is None or senses.ball is None or abs(senses.ball - before) < 0.05:
            break
    return senses.ball if senses.ball_at >= since else None


def _find(job: Job) -> Moves[bool]:
    return (yield from _look_about(job)) or (yield from _sweep(job.senses, _circle(job.senses)))


def _look_about(job: Job) -> Moves[bool]:
    """Ahead, then at its feet if the ball was last near, then where a hint points."""
    senses = job.senses
    last = senses.ball_within(math.inf)
    for pitch in (SCAN_PITCH, FEET_PITCH) if last is None or abs(last) < CLOSE_M else (SCAN_PITCH,):
        since, frames = senses.now, senses.frames
        while senses.now < since + 1.0 or senses.frames < frames + 3:
            yield Act(pitch=pitch)
            if senses.ball_at > since:
                return True
    if job.hinted is None:
        return False
    return (yield from _sweep(senses, cmath.phase(senses.pose.inward(job.hinted))))


def _circle(senses: Estimator) -> float:
    """A whole turn, starting toward where the ball last was."""
    last = senses.ball_within(math.inf)
    return math.tau if last is None else math.copysign(math.tau, last.imag)


def _sweep(senses: Estimator, angle: float) -> Moves[bool]:
    """Turn through an angle, or until the ball is seen."""
    since, turned = senses.now, 0.0
    give_up_at = since + 3 * abs(angle) / TURN + 1
    while turned < abs(angle) - 0.1 and senses.now < give_up_at:
        yaw = senses.pose.yaw
        yield Act(vyaw=math.copysign(TURN, angle))
        if senses.ball_at > since:
            return True
        turned += turn_between(yaw, senses.pose.yaw) * math.copysign(1, angle)
    return False


def _stand(senses: Estimator, seconds: float, pitch: float = SCAN_PITCH) -> Moves[None]:
    until = senses.now + seconds
    while senses.now < until:
        yield Act(pitch=pitch)


def _pitch_for(ball: complex) -> float:
    return max(0.3, min(FEET_PITCH, math.atan2(EYE_HEIGHT, abs(ball))))


def _clip(value: float, limit: float) -> float:
    return max(-limit, min(limit, value))
