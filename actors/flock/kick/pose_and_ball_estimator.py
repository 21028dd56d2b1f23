"""Estimates the robot's pose and the ball's position from robotd's state and mediad's detections.

Positions are in the odometry frame unless a docstring says otherwise.
"""

import math

from actors.body.planar_geometry import PlanarPose, Point
from actors.body.pose_history import PoseHistory
from protocols.media import Features
from protocols.state import State

FRESH_S = 1.0
"""A member stands still while its newest state or camera frame is older than this."""
STREAM_TIMEOUT_S = 10.0
"""This long without a state or a frame is a fault. It allows for a camera that opens slowly."""

_READY_POLICIES = ("walk", "stand", "roller", "kick_left", "kick_right")


class Estimator:
    """Holds the estimates for one run of a task. The caller must set `now` at every tick."""

    def __init__(self, now: float) -> None:
        self.now = now
        self.pose = PlanarPose()
        self.ball: Point | None = None  # Where the ball was last seen.
        self.ball_seen_at = -math.inf
        self.frame_count = 0
        self.fallen = False
        self.in_skill = False
        self.state_is_late = False  # The newest state may have waited in a queue.
        self._started_at = now
        self._state_at = -math.inf
        self._frame_at = -math.inf
        self._robot_fault: str | None = None
        self._recent_poses = PoseHistory()

    def on_state(self, state: State, now: float) -> None:
        self.pose = PlanarPose(Point(*state.odom.position[:2]), state.odom.yaw)
        self._recent_poses.add(state.t_ns, self.pose)
        self._state_at = now
        self.state_is_late = False
        self.fallen = state.safety.fallen
        self.in_skill = bool(state.busy)
        self._robot_fault = None
        if self.fallen:
            self._robot_fault = "has fallen"
        elif state.halted_by:
            self._robot_fault = f"is halted by {state.halted_by}"
        elif state.policy not in _READY_POLICIES:
            self._robot_fault = f"is not standing ready (its policy is {state.policy[:40]!r})"

    def on_features(self, features: Features, now: float) -> None:
        self._frame_at = now
        self.frame_count += 1
        if ball := self._recent_poses.locate_ball(features):
            self.ball = ball
            self.ball_seen_at = now

    @property
    def has_state(self) -> bool:
        return bool(self._recent_poses)

    @property
    def fresh(self) -> bool:
        age_s = self.now - min(self._state_at, self._frame_at)
        return age_s <= FRESH_S and not self.state_is_late

    @property
    def fault(self) -> str | None:
        """Why the robot cannot take orders, as a phrase to put after its name."""
        if self.now - max(self._state_at, self._started_at) > STREAM_TIMEOUT_S:
            return "gets no state from robotd"
        if self.now - max(self._frame_at, self._started_at) > STREAM_TIMEOUT_S:
            return self._robot_fault or "gets no pictures from mediad"
        return self._robot_fault

    def relative_ball(self, max_age_s: float = math.inf) -> Point | None:
        """The ball's position in the trunk's frame, or None if the last sighting is too old."""
        if self.ball is None or self.now - self.ball_seen_at > max_age_s:
            return None
        return self.pose.to_local(self.ball)
