"""What each kind of goal aims for: a pose, a heading, or the ball at a foot."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

from actors.body.ball_gaze import FEET_PITCH_RAD, SCAN_PITCH_RAD, pitch_to
from actors.body.planar_geometry import PlanarPose, Point
from actors.robot.goals.steering import NEAR_M, Gap, Tolerance
from protocols.actor_messages import Message
from protocols.state import Foot

KICK_POINT = Point(0.075, 0.05)
"""Where the ball must lie for a left-footed kick, in the trunk's frame, with the head down."""
CAMERA_TIMEOUT_S = 10.0
"""This long without a picture ends an approach. It allows for a camera that opens slowly."""
_PICTURE_FRESH_S = 1.0
_FRAMES_TO_REMEMBER = 10
"""The robot walks on to where the ball was, until it has been missing from this many frames."""
_FRAMES_PER_LOOK = 12
_FRAMES_TO_CONFIRM = 3
"""The robot has arrived only if the ball was in one of this many latest frames."""
_AT_FOOT_M = 0.04
_GLANCE_RAD = 0.12


class BallSighting(Message):
    """What one camera frame showed."""

    ball: Point | None
    """In the odometry frame."""
    refused: bool = False
    """There is no frame, as the goal's caller lacks the owner's consent."""


@dataclass
class PoseTarget:
    position: Point
    yaw: float | None
    kind: Literal["go_to"] = "go_to"

    WALKING: ClassVar = Tolerance(0.015, 0.015, math.radians(1.5))
    """The robot walks until it is this close."""
    STANDING: ClassVar = Tolerance(0.04, 0.04, math.radians(2.5))
    """It has arrived if it is still this close once it stands."""

    def gap(self, pose: PlanarPose) -> Gap:
        offset = pose.to_local(self.position)
        turn = None if self.yaw is None else math.remainder(self.yaw - pose.yaw, math.tau)
        return Gap(offset, offset.bearing, turn)


@dataclass
class HeadingTarget:
    yaw: float
    """It may be more than a full turn away."""
    kind: Literal["turn"] = "turn"

    WALKING: ClassVar = PoseTarget.WALKING
    STANDING: ClassVar = PoseTarget.STANDING

    def gap(self, pose: PlanarPose) -> Gap:
        return Gap(Point(), turn=self.yaw - pose.yaw)


@dataclass
class BallTarget:
    """Where the camera last saw the ball. A goal never turns to search for it."""

    foot: Foot
    started_at: float
    ball: Point | None = None
    frame_at: float | None = None
    frames_missing: int = 0
    missed_at_foot: bool = False
    kind: Literal["approach"] = "approach"

    WALKING: ClassVar = Tolerance(0.006, 0.012, math.inf)
    STANDING: ClassVar = Tolerance(0.017, 0.02, math.inf)

    def on_sighting(self, sighting: BallSighting, pose: PlanarPose, now: float) -> None:
        self.frame_at = now
        if sighting.ball is None:
            self.frames_missing += 1
            self.missed_at_foot |= self._is_at_foot(pose)
            if self.ball and self.frames_missing >= _FRAMES_TO_REMEMBER:
                self.ball = None
                self.frames_missing = 0
            return
        self.ball = sighting.ball
        self.frames_missing = 0
        ball = pose.to_local(self.ball)
        if ball.length < NEAR_M + KICK_POINT.x and abs(ball.y) > self.STANDING.sideways_m:
            self.foot = "left" if ball.y > 0 else "right"

    def has_pictures(self, now: float) -> bool:
        return self.frame_at is not None and now - self.frame_at <= _PICTURE_FRESH_S

    @property
    def in_sight(self) -> bool:
        return self.frames_missing < _FRAMES_TO_CONFIRM

    def why_lost(self, now: float) -> str | None:
        if now - (self.frame_at or self.started_at) > CAMERA_TIMEOUT_S:
            return 'the camera gives no pictures: run "robotctl doctor"'
        if self.frames_missing >= 2 * _FRAMES_PER_LOOK:
            return "the ball is not in sight: turn towards it, and try again"
        return None

    def head_pitch(self, pose: PlanarPose) -> float:
        """With no ball in sight, the robot looks ahead and then at its feet."""
        if self.ball:
            return pitch_to(pose.to_local(self.ball))
        return SCAN_PITCH_RAD if self.frames_missing < _FRAMES_PER_LOOK else FEET_PITCH_RAD

    def head_yaw(self, pose: PlanarPose) -> float:
        """A ball at the foot is at the edge of a zero3's narrow picture.

        The head turns to it only once it has been missed there, because a head that is down and
        turned hides the path from the depth guard.
        """
        if not (self.missed_at_foot and self._is_at_foot(pose)):
            return 0.0
        return _GLANCE_RAD if self.foot == "left" else -_GLANCE_RAD

    def _is_at_foot(self, pose: PlanarPose) -> bool:
        gap = self.gap(pose)
        return gap is not None and gap.offset.length < _AT_FOOT_M

    def gap(self, pose: PlanarPose) -> Gap | None:
        if self.ball is None:
            return None
        ball = pose.to_local(self.ball)
        kick_point = Point(KICK_POINT.x, KICK_POINT.y if self.foot == "left" else -KICK_POINT.y)
        # The turn that puts the ball straight ahead of the kicking foot.
        turn = ball.bearing - math.asin(kick_point.y / max(ball.length, kick_point.length))
        return Gap(ball - kick_point, turn, turn)


Target = PoseTarget | HeadingTarget | BallTarget
