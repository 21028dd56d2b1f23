"""Measures how much of a commanded twist the gait delivers, and makes up for the rest.

Some gaits deliver a third of what is asked, and ignore slow commands altogether. While such a gait
stands still its measured share falls, so the command grows until the gait starts or a limit binds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from actors.body.planar_geometry import PlanarPose, Point
from actors.robot.policy.command import ZERO
from protocols.base_models import Vector
from protocols.policy_manifest import Range

_SWAY_S = 0.15
"""The time constant of the filter that takes the sway of each step out of the pose."""
_RESPONSE_S = 0.2
"""The time that a gait takes to follow a change of command."""
_COAST_S = 0.15
"""After a zero command the robot still travels as far as it would have in this time."""
_LEARNING_S = 0.5
_SMALLEST_SHARE = 0.1
# A command that is much slower than these says little about the gait, as sway hides its effect.
_NOISE_M_S = 0.04
_NOISE_RAD_S = 0.25


@dataclass
class GaitTracker:
    """Its poses are in the odometry frame, but their yaw goes on counting past a full turn."""

    pose: PlanarPose
    smoothed: PlanarPose
    expected: Vector = ZERO
    """The velocity that a gait which delivers everything would have now."""
    walk_share: float = 1.0
    turn_share: float = 1.0

    def update(self, odometry: PlanarPose, commanded: Vector, tick_s: float) -> None:
        step = self.pose.to_local(odometry.position)
        turned = math.remainder(odometry.yaw - self.pose.yaw, math.tau)
        self.pose = PlanarPose(odometry.position, self.pose.yaw + turned)
        self.smoothed = self.smoothed.towards(self.pose, min(1.0, tick_s / _SWAY_S))
        blend = min(1.0, tick_s / _RESPONSE_S)
        pairs = zip(self.expected, commanded, strict=True)
        vx, vy, vyaw = (old + blend * (new - old) for old, new in pairs)
        self.expected = (vx, vy, vyaw)
        speed = math.hypot(vx, vy)
        walked = step.rotated(-math.atan2(vy, vx)).x
        self.walk_share = _learn(self.walk_share, walked, speed, _NOISE_M_S, tick_s)
        self.turn_share = _learn(self.turn_share, turned, vyaw, _NOISE_RAD_S, tick_s)

    @property
    def stopping_pose(self) -> PlanarPose:
        """Where the robot would come to stand if it stopped now."""
        vx, vy, vyaw = self.expected
        ahead_s = _SWAY_S + _COAST_S
        position = self.smoothed.to_parent(Point(vx, vy).scaled(self.walk_share * ahead_s))
        return PlanarPose(position, self.smoothed.yaw + vyaw * self.turn_share * ahead_s)

    def command_for(self, velocity: Vector, ranges: Sequence[Range]) -> Vector:
        """The twist that should give `velocity`, slowed as much as `ranges` require."""
        vx, vy = velocity[0] / self.walk_share, velocity[1] / self.walk_share
        vyaw = velocity[2] / self.turn_share
        fit = min(_fit(vx, ranges[0]), _fit(vy, ranges[1]))
        return _clip(vx * fit, ranges[0]), _clip(vy * fit, ranges[1]), _clip(vyaw, ranges[2])


def _learn(share: float, moved: float, speed: float, noise: float, tick_s: float) -> float:
    """One step of a normalised least-mean-squares filter."""
    error = moved - share * speed * tick_s
    share += error * speed / (speed**2 + noise**2) / _LEARNING_S
    return _clip(share, (_SMALLEST_SHARE, 1.0))


def _fit(value: float, limits: Range) -> float:
    """The largest fraction of `value` that is within `limits`."""
    return _clip(value, limits) / value if value else 1.0


def _clip(value: float, limits: Range) -> float:
    return min(max(value, limits[0]), limits[1])
