"""Places what the camera saw in the odometry frame, using the robot's pose at that moment."""

from collections import deque

from actors.body.planar_geometry import PlanarPose, Point
from protocols.media import Features

_POSES_KEPT = 64
_MAX_AGE_NS = 200_000_000


class PoseHistory:
    def __init__(self) -> None:
        self._poses = deque[tuple[int, PlanarPose]](maxlen=_POSES_KEPT)

    def __bool__(self) -> bool:
        return bool(self._poses)

    def add(self, t_ns: int, pose: PlanarPose) -> None:
        self._poses.append((t_ns, pose))

    def locate_ball(self, features: Features) -> Point | None:
        """None if the frame shows no ball, or no pose from about that time is known."""
        if not (features.ball and features.ball.trunk and self._poses):
            return None
        t_ns, pose = min(self._poses, key=lambda each: abs(each[0] - features.t_ns))
        if abs(t_ns - features.t_ns) > _MAX_AGE_NS:
            return None
        return pose.to_parent(Point(*features.ball.trunk.position[:2]))
