"""The verbs that walk. robotd does the steering, and these keep its deadman from ending it."""

import contextlib
import math
import time
from typing import Any

from protocols import goal, robot
from protocols.errors import RpcError
from protocols.method import Method, P
from protocols.robot import CommandResult
from protocols.services import ROBOTD
from protocols.state import Foot, GoalEnd, GoalStatus
from robotctl.client_logic import ZERO_TWIST, RobotBase
from robotctl.errors import GoalError
from robotctl.verbs.sensing import deadline_in

MOVE_REPEAT_S = 0.05
KEEP_GOAL_S = 0.1
_SPEEDS_OF_OLDER_ROBOTS = (0.12, 0.12, 0.6)


async def default_speeds(self: RobotBase[Any]) -> robot.Twist:
    """A `vx`, `vy` and `vyaw` that suit the loaded gait. Some gaits ignore a slow `move`."""
    policies = await self._public_call(robot.POLICIES)
    vx, vy, vyaw = policies.default_speeds or _SPEEDS_OF_OLDER_ROBOTS
    return robot.Twist(vx=vx, vy=vy, vyaw=vyaw)


async def move(
    self: RobotBase[Any], vx: float = 0, vy: float = 0, vyaw: float = 0, *, seconds: float
) -> CommandResult:
    """Walk for a time, in m/s and rad/s. The robot then stands still, even after an error.

    The result's `limited_by` names each limit that slowed the walk. Its `cause` is "ignored" if
    the robot was busy with a skill or a ramp for some of the time, and "too_slow" if the gait
    does not act on this speed.

    Raises RefusedError after a stop, halt, relax or shutdown, even one by this client.
    """
    twist = robot.Twist(vx=vx, vy=vy, vyaw=vyaw)
    deadline = deadline_in(seconds)
    raise_if_stopped = self._own_stops.watch()
    remark = CommandResult(accepted=True)
    limits: set[str] = set()
    try:
        while time.monotonic() < deadline:
            # A subclass's `call` may return nothing.
            if result := await self._public_call(robot.MOVE, twist):
                remark = result if result.cause else remark
                limits.update(result.limited_by or ())
            await self._sleep(min(MOVE_REPEAT_S, max(0.0, deadline - time.monotonic())))
            raise_if_stopped()
    finally:
        await self._shield(_stand_still(self))
    return remark.model_copy(update={"limited_by": tuple(sorted(limits)) or None})


async def walk_to(
    self: RobotBase[Any],
    x: float,
    y: float,
    yaw: float | None = None,
    *,
    timeout_s: float | None = None,
) -> GoalStatus:
    """Walk to the point `x` metres ahead and `y` to the left, then face `yaw` radians to the left.

    All three count from how the robot stands now. Raises GoalError if it does not get there.
    """
    return await _follow(self, goal.GO_TO, goal.GoTo(x=x, y=y, yaw=yaw, timeout_s=timeout_s))


async def turn(
    self: RobotBase[Any], degrees: float, *, timeout_s: float | None = None
) -> GoalStatus:
    """Turn on the spot, to the left if `degrees` is positive. Raises GoalError."""
    angle = math.radians(degrees)
    return await _follow(self, goal.TURN, goal.Turn(angle=angle, timeout_s=timeout_s))


async def approach_ball(
    self: RobotBase[Any], foot: Foot = "left", *, timeout_s: float | None = None
) -> GoalStatus:
    """Walk up to a ball that is in view, and stand ready to kick it with the result's `foot`.

    Raises GoalError, with the cause "lost_target" if the camera does not find the ball.
    """
    return await _follow(self, goal.APPROACH, goal.Approach(foot=foot, timeout_s=timeout_s))


async def _follow(
    client: RobotBase[Any], method: Method[P, CommandResult], params: P
) -> GoalStatus:
    raise_if_stopped = client._own_stops.watch()
    status = None
    try:
        sent_at = time.monotonic()
        status = await _status(client, method, params)
        while status.cause is None:
            await client._sleep(max(0.0, sent_at + KEEP_GOAL_S - time.monotonic()))
            raise_if_stopped()
            sent_at = time.monotonic()
            status = await _status(client, goal.KEEP_GOAL, goal.KeepGoal(id=status.id))
    finally:
        # After a goal that has ended, a zero twist could cancel what another task has begun.
        if status is None or status.cause is None:
            await client._shield(_stand_still(client))
    if status.cause != GoalEnd.REACHED:
        raise GoalError(status)
    return status


async def _status(
    client: RobotBase[Any], method: Method[P, CommandResult], params: P
) -> GoalStatus:
    result = await client._public_call(method, params)
    assert result.goal, "robotd accepts a goal only with its status"
    return result.goal


async def _stand_still(client: RobotBase[Any]) -> None:
    # Send a zero twist, because `robot.stop` would also stop a driver who has taken over.
    if ROBOTD in client._connections:
        with contextlib.suppress(RpcError):
            await client._public_call(robot.MOVE, ZERO_TWIST)
