"""Transforms ball detections from the camera's coordinate frame to the trunk's.

The trunk's roll and pitch, as the IMU measures them, are removed so that the axes stay level.
The camera's pose at the capture time is interpolated between robotd's state messages.
"""

import math
from collections import deque

from actors.body.kinematics import Transform
from actors.body.rotations import UP, about, multiply, rotate, yaw_of
from actors.sensors.camera.messages import BallDetection
from protocols.base_models import Vector
from protocols.media import Ball, Placed
from protocols.state import State

STATE_HZ = 25
MAX_POSE_AGE_S = 0.1
"""A camera pose is used only if its time is within this long of the frame's capture time. This is
therefore also the longest that a detection waits for a pose."""


class BallTransform:
    def __init__(self) -> None:
        self._poses = deque[tuple[float, Transform]](maxlen=STATE_HZ)
        self._waiting = deque[BallDetection](maxlen=8)

    def add_state(self, state: State) -> None:
        if state.frames and state.imu:
            camera = state.frames.camera
            level = multiply(about(UP, -yaw_of(state.imu.quat)), state.imu.quat)
            pose = Transform(rotate(level, camera.pos), multiply(level, camera.quat))
            self._poses.append((state.t_ns / 1e9, pose))

    def add_detection(self, detection: BallDetection) -> None:
        self._waiting.append(detection)

    def take(self, now: float) -> list[BallDetection]:
        """Remove and return the detections that are ready, adding the ball's trunk-frame position.

        A detection is ready once a pose from after its capture has arrived, or once it is
        MAX_POSE_AGE_S old.
        """
        known_until = max(self._poses[-1][0] if self._poses else 0.0, now - MAX_POSE_AGE_S)
        ready = []
        while self._waiting and self._waiting[0].captured_at <= known_until:
            detection = self._waiting.popleft()
            if ball := detection.ball:
                trunk = self._in_trunk_frame(ball, detection.captured_at)
                ball = ball.model_copy(update={"trunk": trunk})
            ready.append(BallDetection(ball, detection.captured_at))
        return ready

    def _in_trunk_frame(self, ball: Ball, at: float) -> Placed | None:
        near = [each for each in self._poses if abs(each[0] - at) <= MAX_POSE_AGE_S]
        if not near:
            return None
        start, before = next((each for each in reversed(near) if each[0] <= at), near[0])
        end, after = next((each for each in near if each[0] >= at), near[-1])
        fraction = (at - start) / (end - start) if end > start else 0.0
        point = _in_camera_frame(ball)
        pairs = zip(before.outward(point), after.outward(point), strict=True)
        x, y, z = (first + fraction * (second - first) for first, second in pairs)
        return Placed(position=(x, y, z), bearing=math.atan2(y, x), distance=math.hypot(x, y))


def _in_camera_frame(ball: Ball) -> Vector:
    level = ball.distance * math.cos(ball.elevation)
    down = -ball.distance * math.sin(ball.elevation)
    return -level * math.sin(ball.bearing), down, level * math.cos(ball.bearing)
