"""Leg odometry: estimates the robot's position and heading from its joint angles and IMU."""

from dataclasses import dataclass, field

from actors.body import dimensions
from actors.body.joints import Angles
from actors.body.kinematics import Transform, chain_poses
from actors.body.rotations import UP, about, add, multiply, rotate, yaw_of
from protocols.base_models import Quaternion, Vector

_SOLE_CORNERS = tuple(
    (dimensions.SOLE_AHEAD + x * dimensions.SOLE_HALF_LENGTH, y * dimensions.SOLE_HALF_WIDTH, 0.0)
    for x in (-1, 1)
    for y in (-1, 1)
)
_LEGS = (
    (dimensions.LEFT_LEG_LINKS, [add(dimensions.LEFT_FOOT, corner) for corner in _SOLE_CORNERS]),
    (dimensions.RIGHT_LEG_LINKS, [add(dimensions.RIGHT_FOOT, corner) for corner in _SOLE_CORNERS]),
)


@dataclass
class OdometerState:
    """The origin is on the floor below the trunk at the first update, with x straight ahead."""

    position: Vector = (0.0, 0.0, 0.0)
    yaw: float = 0.0
    imu_to_world: Quaternion | None = None
    sole_corners: list[Vector] = field(default_factory=list)
    """Each corner's offset from the trunk's origin at the last update, along the world's axes."""


@dataclass
class Odometer:
    """Estimates the trunk's motion by assuming that the lowest corner of the soles stays still."""

    state: OdometerState

    def update(self, angles: Angles, quat: Quaternion) -> None:
        """Call it every tick. `quat` is the trunk's orientation, as the IMU gives it."""
        state = self.state
        if state.imu_to_world is None:
            state.imu_to_world = about(UP, state.yaw - yaw_of(quat))
        trunk = Transform((0.0, 0.0, 0.0), multiply(state.imu_to_world, quat))
        corners: list[Vector] = []
        for links, sole in _LEGS:
            foot_pos, foot_quat = chain_poses(links, angles, trunk)[-1]
            corners += [add(foot_pos, rotate(foot_quat, corner)) for corner in sole]
        before_and_now = zip(state.sole_corners or corners, corners, strict=True)
        before, now = min(before_and_now, key=lambda corner: corner[0][2] + corner[1][2])
        x, y, _ = state.position
        state.position = (x + before[0] - now[0], y + before[1] - now[1], -now[2])
        state.yaw = yaw_of(trunk.quat)
        state.sole_corners = corners
