"""Points the camera in a direction, and corrects for how the body leans as the head moves."""

import math
from typing import NamedTuple

from actors.body.rotations import UP, about, multiply, rotate, yaw_of
from protocols.state import State
from robotctl.async_client import AsyncRobot
from robotctl.verbs.posture import wait_for_head

# `robot.look` takes a point measured from the trunk, so a direction is turned into a point. It is
# far away, so that the camera's height above the trunk barely changes the angles.
_DISTANCE_M = 10.0
_CLOSE_ENOUGH_RAD = math.radians(3)
_MISSED_RAD = math.radians(5)
_CORRECTIONS = 2


class Direction(NamedTuple):
    """In radians, from the trunk's heading and from the horizon."""

    left: float
    down: float


async def look(duck: AsyncRobot, wanted: Direction) -> dict[str, object]:
    aim = wanted
    for _ in range(1 + _CORRECTIONS):
        gaze = await duck.look(*_point(aim))
        actual = _camera_direction(await wait_for_head(duck))
        if gaze.clamped or math.dist(actual, wanted) <= _CLOSE_ENOUGH_RAD:
            break
        aim = Direction(aim.left + wanted.left - actual.left, aim.down + wanted.down - actual.down)
    return {
        "left_deg": round(math.degrees(actual.left)),
        "down_deg": round(math.degrees(actual.down)),
        "beyond_reach": math.dist(actual, wanted) > _MISSED_RAD,
    }


def _point(direction: Direction) -> tuple[float, float, float]:
    level_m = _DISTANCE_M * math.cos(direction.down)
    z = -_DISTANCE_M * math.sin(direction.down)
    return level_m * math.cos(direction.left), level_m * math.sin(direction.left), z


def _camera_direction(state: State) -> Direction:
    assert state.imu
    assert state.frames
    lean = multiply(about(UP, -yaw_of(state.imu.quat)), state.imu.quat)
    x, y, z = rotate(multiply(lean, state.frames.camera.quat), (0.0, 0.0, 1.0))
    return Direction(math.atan2(y, x), math.atan2(-z, math.hypot(x, y)))
