"""What a member knows of its body and the ball: robotd's state and mediad's features, no more.

A point is a complex number, x + iy, on the odometry's axes.
"""

import cmath
import math
from collections import deque
from dataclasses import dataclass

from protocols.media import Features
from protocols.state import State

FRESH_S = 1.0
"""A member stands still when either stream is older than this."""
DEAD_S = 10.0
"""And is out when one is older than this. A camera takes seconds to open."""

_ABLE_POLICIES = ("walk", "stand", "roller", "kick_left", "kick_right")


@dataclass(frozen=True)
class PlanarPose:
    position: complex = 0j
    yaw: float = 0.0

    def outward(self, point: complex) -> complex:
        return self.position + point * cmath.rect(1, self.yaw)

    def inward(self, point: complex) -> complex:
        return (point - self.position) * cmath.rect(1, -self.yaw)


def turn_between(start: float, end: float) -> float:
    """The shorter way round, in radians, positive to the left."""
    return math.remainder(end - start, math.tau)


class Estimator:
    """Made anew for each run. `now` is kept current by its member."""

    def __init__(self, now: float) -> None:
        self.now = self._began_at = now
        self.pose = PlanarPose()
        self.ball: complex | None = None
        """Where it was last seen."""
        self.ball_at = -math.inf
        self.frames = 0
        self.fallen = False
        self._trouble: str | None = None
        self._state_at = self._frame_at = -math.inf
        self._poses = deque[tuple[int, PlanarPose]](maxlen=32)

    def feel(self, state: State, now: float) -> None:
        self.pose = PlanarPose(complex(*state.odom.position[:2]), state.odom.yaw)
        self._poses.append((state.t_ns, self.pose))
        self._state_at, self.fallen = now, state.safety.fallen
        if self.fallen:
            self._trouble = "has fallen"
        elif state.halted_by:
            self._trouble = f"is halted by {state.halted_by}"
        elif state.policy not in _ABLE_POLICIES:
            self._trouble = f"is not standing ready (its policy is {state.policy[:40]!r})"
        else:
            self._trouble = None

    def see(self, features: Features, now: float) -> None:
        self._frame_at, self.frames = now, self.frames + 1
        if features.ball and features.ball.trunk and self._poses:
            _, then = min(self._poses, key=lambda each: abs(each[0] - features.t_ns))
            self.ball = then.outward(complex(*features.ball.trunk.position[:2]))
            self.ball_at = now

    @property
    def felt(self) -> bool:
        """Whether robotd has been heard from at all."""
        return self._state_at > -math.inf

    @property
    def fresh(self) -> bool:
        return self.now - min(self._state_at, self._frame_at) <= FRESH_S

    @property
    def trouble(self) -> str | None:
        """Why this body cannot take orders, as words that follow its name."""
        if self.now - max(self._state_at, self._began_at) > DEAD_S:
            return "gets no state from robotd"
        if self._trouble is None and self.now - max(self._frame_at, self._began_at) > DEAD_S:
            return "gets no pictures from mediad"
        return self._trouble

    def ball_within(self, seconds: float) -> complex | None:
        """Where the ball is from the trunk, if it was seen that lately."""
        if self.ball is None or self.now - self.ball_at > seconds:
            return None
        return self.pose.inward(self.ball)
