"""Where the robot has walked to, from its legs and its IMU."""

from actors.body import geometry
from actors.body.joints import Angles
from actors.body.kinematics import Transform, chain_poses
from actors.body.rotations import UP, about, add, multiply, yaw_of
from protocols.models import Quaternion, Vector

_SOLE_CORNERS = tuple(
    (geometry.SOLE_AHEAD + x * geometry.SOLE_HALF_LENGTH, y * geometry.SOLE_HALF_WIDTH, 0.0)
    for x in (-1, 1)
    for y in (-1, 1)
)
_LEGS = (
    (geometry.LEFT_LEG_LINKS, [add(geometry.LEFT_FOOT, corner) for corner in _SOLE_CORNERS]),
    (geometry.RIGHT_LEG_LINKS, [add(geometry.RIGHT_FOOT, corner) for corner in _SOLE_CORNERS]),
)


class Odometer:
    """Takes the lowest corner of the soles to be still, and moves the trunk against it.

    The origin is on the floor below the trunk at the first update, with x straight ahead. Given
    an earlier odometer's `position` and `yaw`, it carries on from there.
    """

    def __init__(self, position: Vector = (0.0, 0.0, 0.0), yaw: float | None = None) -> None:
        self.position = position
        self.yaw = yaw or 0.0
        self._from_imu: Quaternion | None = None
        self._corners: list[Vector] = []

    def update(self, angles: Angles, quat: Quaternion) -> None:
        """Call it every tick. `quat` is the trunk's orientation, as the IMU gives it."""
        if self._from_imu is None:
            self._from_imu = about(UP, self.yaw - yaw_of(quat))
        trunk = Transform((0.0, 0.0, 0.0), multiply(self._from_imu, quat))
        corners: list[Vector] = []
        for links, sole in _LEGS:
            corners += map(chain_poses(links, angles, trunk)[-1].outward, sole)
        before, now = min(
            zip(self._corners or corners, corners, strict=True),
            key=lambda corner: corner[0][2] + corner[1][2],
        )
        x, y, _ = self.position
        self.position = (x + before[0] - now[0], y + before[1] - now[1], -now[2])
        self.yaw = yaw_of(trunk.quat)
        self._corners = corners
