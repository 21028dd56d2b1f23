"""Follows one goal, tick by tick: it walks, stands until it is still, and checks where it is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from actors.body.joints import HEAD, HOME, Angles
from actors.body.planar_geometry import PlanarPose
from actors.robot.goals.gait_tracker import GaitTracker
from actors.robot.goals.steering import Gap, steer
from actors.robot.goals.targets import BallTarget, Target
from actors.robot.policy.command import ZERO
from protocols.base_models import Vector
from protocols.policy_manifest import Range

SETTLE_S = 0.7
# A kick may need a level head and a still body. So once an approach has arrived, it raises the
# head, and ends when that has stayed near its home pose for a moment, or else after a time.
_LEVEL_WITHIN_RAD = 0.17
_LEVEL_FOR_S = 0.3
_RAISE_HEAD_TIMEOUT_S = 3.0
BLOCKED_AFTER_S = 3.0
_SIDESTEP_TRIAL_S = 2.0
"""A gait that fails to step sideways or backwards for this long is steered by turning."""
# To move or turn by this much counts as progress.
_PROGRESS_M = 0.025
_PROGRESS_RAD = 0.12


@dataclass
class Follower:
    target: Target
    gait: GaitTracker
    progress_pose: PlanarPose
    stalled_s: float = 0.0
    """How long the robot has tried to move since it was at `progress_pose`."""
    settled_s: float | None = None
    """How long it has stood at the target. None while it is on its way."""
    sidesteps: bool = True
    arrived_at: float | None = None
    head_off_level_at: float = 0.0

    def track_head(self, joints: Angles, now: float) -> None:
        if self.arrived_at is None or math.dist(joints[HEAD], HOME[HEAD]) > _LEVEL_WITHIN_RAD:
            self.head_off_level_at = now

    def is_done(self, now: float) -> bool:
        if self.arrived_at is None or not isinstance(self.target, BallTarget):
            return self.arrived_at is not None
        level = now - self.head_off_level_at >= _LEVEL_FOR_S
        return level or now - self.arrived_at >= _RAISE_HEAD_TIMEOUT_S

    @property
    def blocked(self) -> bool:
        return self.stalled_s > BLOCKED_AFTER_S

    @property
    def gap(self) -> Gap | None:
        """None while the target's position is unknown."""
        return self.target.gap(self.gait.smoothed)

    def velocity(self, ranges: Sequence[Range], now: float, tick_s: float) -> Vector:
        """The true velocity that the robot should have now."""
        if self.arrived_at is not None:
            return ZERO
        target = self.target
        gap = target.gap(self.gait.stopping_pose)
        if gap is None or (isinstance(target, BallTarget) and not target.has_pictures(now)):
            self.settled_s = None
            return ZERO
        if self.settled_s is not None:
            self.settled_s += tick_s
            if self.settled_s < SETTLE_S:
                return ZERO
            if target.STANDING.covers(gap):
                if not isinstance(target, BallTarget) or target.in_sight:
                    self.arrived_at = now
                return ZERO
            self.settled_s = None
        if target.WALKING.covers(gap):
            self.settled_s = 0.0
            self.stalled_s = 0.0
            return ZERO
        self._track_progress(tick_s)
        sidesteps = self.sidesteps and any(ranges[1])
        velocity = steer(gap, target.WALKING, sidesteps=sidesteps)
        if self.stalled_s > _SIDESTEP_TRIAL_S and abs(velocity[1]) > velocity[0] and velocity[1]:
            self.sidesteps = False
            self.stalled_s = 0.0
        return velocity

    def _track_progress(self, tick_s: float) -> None:
        pose = self.gait.smoothed
        moved = (pose.position - self.progress_pose.position).length > _PROGRESS_M
        self.stalled_s += tick_s
        if moved or abs(pose.yaw - self.progress_pose.yaw) > _PROGRESS_RAD:
            self.progress_pose = pose
            self.stalled_s = 0.0
