"""The velocity that closes a gap. Gaps are in the trunk's frame, and speeds are true speeds."""

import math
from dataclasses import dataclass

from actors.body.planar_geometry import Point
from actors.robot.policy.command import ZERO
from protocols.base_models import Vector

CRUISE_M_S = 0.25
SLOWEST_M_S = 0.055
CRUISE_RAD_S = 1.0
SLOWEST_RAD_S = 0.3
NEAR_M = 0.25
"""Within this distance the robot steps sideways or backwards. Beyond it, it turns first."""
_SPEED_PER_M = 1.2
_TURN_RATE_PER_RAD = 2.0
_WALKS_WITHIN_RAD = 0.7
"""The robot only turns while the target's bearing is larger than this."""


@dataclass(frozen=True)
class Gap:
    """What is left of a goal."""

    offset: Point
    """How far the robot must still move."""
    bearing: float = 0.0
    """How far it must turn, if it is to get there by walking straight ahead."""
    turn: float | None = None
    """How far it must turn to have the goal's heading, if there is one."""


@dataclass(frozen=True)
class Tolerance:
    ahead_m: float
    sideways_m: float
    turn_rad: float

    def has_position(self, gap: Gap) -> bool:
        return abs(gap.offset.x) <= self.ahead_m and abs(gap.offset.y) <= self.sideways_m

    def has_heading(self, gap: Gap) -> bool:
        return abs(gap.turn or 0.0) <= self.turn_rad

    def covers(self, gap: Gap) -> bool:
        return self.has_position(gap) and self.has_heading(gap)


def steer(gap: Gap, tolerance: Tolerance, *, sidesteps: bool) -> Vector:
    """`sidesteps` is False for a gait that can only walk forward and turn."""
    if tolerance.has_position(gap):
        return ZERO if tolerance.has_heading(gap) else _turn_on_the_spot(gap.turn or 0.0)
    distance = gap.offset.length
    speed = min(CRUISE_M_S, max(SLOWEST_M_S, _SPEED_PER_M * distance))
    if sidesteps and distance < NEAR_M:
        step = gap.offset.scaled(speed / distance)
        return step.x, step.y, _turn_rate(gap.turn or 0.0)
    if abs(gap.bearing) >= _WALKS_WITHIN_RAD:
        return _turn_on_the_spot(gap.bearing)
    return speed * (1 - abs(gap.bearing) / _WALKS_WITHIN_RAD), 0.0, _turn_rate(gap.bearing)


def _turn_rate(angle: float) -> float:
    return math.copysign(min(CRUISE_RAD_S, _TURN_RATE_PER_RAD * abs(angle)), angle)


def _turn_on_the_spot(angle: float) -> Vector:
    return 0.0, 0.0, math.copysign(max(SLOWEST_RAD_S, abs(_turn_rate(angle))), angle)
