"""Places a sighting beside the trunk, by where the head was when the frame was captured."""

import math
from collections import deque

from actors.body.kinematics import Transform
from actors.body.rotations import UP, about, multiply, rotate, yaw_of
from actors.sensors.camera.messages import BallDetection
from protocols.media import Ball, Placed
from protocols.models import Vector
from protocols.state import State

STATE_HZ = 25
MAX_POSE_AGE_S = 0.1
"""Also how long a sighting waits for the pose that follows it."""


class BallTransform:
    def __init__(self) -> None:
        self._poses = deque[tuple[float, Transform]](maxlen=STATE_HZ)
        self._waiting = deque[BallDetection](maxlen=8)

    def note_state(self, state: State) -> None:
        if state.frames and state.imu:
            camera, trunk = state.frames.camera, state.imu.quat
            level = multiply(about(UP, -yaw_of(trunk)), trunk)
            pose = Transform(rotate(level, camera.pos), multiply(level, camera.quat))
            self._poses.append((state.t_ns / 1e9, pose))

    def note_sighting(self, sighting: BallDetection) -> None:
        self._waiting.append(sighting)

    def take(self, now: float) -> list[BallDetection]:
        """The sightings that have nothing more to wait for, in order."""
        known_until = max(self._poses[-1][0] if self._poses else 0.0, now - MAX_POSE_AGE_S)
        ready = []
        while self._waiting and self._waiting[0].captured_at <= known_until:
            ball, at = self._waiting[0].ball, self._waiting.popleft().captured_at
            placed = ball and ball.model_copy(update={"trunk": self._place(ball, at)})
            ready.append(BallDetection(placed, at))
        return ready

    def _place(self, ball: Ball, at: float) -> Placed | None:
        near = [each for each in self._poses if abs(each[0] - at) <= MAX_POSE_AGE_S]
        if not near:
            return None
        start, before = next((each for each in reversed(near) if each[0] <= at), near[0])
        end, after = next((each for each in near if each[0] >= at), near[-1])
        share = (at - start) / (end - start) if end > start else 0.0
        point = _from_the_lens(ball)
        pairs = zip(before.outward(point), after.outward(point), strict=True)
        x, y, z = (first + share * (second - first) for first, second in pairs)
        return Placed(position=(x, y, z), bearing=math.atan2(y, x), distance=math.hypot(x, y))


def _from_the_lens(ball: Ball) -> Vector:
    level = ball.distance * math.cos(ball.elevation)
    down = -ball.distance * math.sin(ball.elevation)
    return -level * math.sin(ball.bearing), down, level * math.cos(ball.bearing)
