"""Leg odometry: estimates the robot's position and heading from its joint angles and IMU."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import cos, sin

from actors.body import dimensions
from actors.body.dimensions import LEGS, RigidBody
from actors.body.joints import Angles
from actors.body.rotations import UP, about, add, multiply, rotate, subtract, yaw_of
from protocols.base_models import Quaternion, Vector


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
        trunk = multiply(state.imu_to_world, quat)
        corners = []
        for links, foot in LEGS:
            corners += sole_corners(links, foot, angles, trunk)
        earlier = state.sole_corners or corners
        heights = [before[2] + now[2] for before, now in zip(earlier, corners, strict=True)]
        lowest = heights.index(min(heights))
        before, now = earlier[lowest], corners[lowest]
        x, y, _ = state.position
        state.position = (x + before[0] - now[0], y + before[1] - now[1], -now[2])
        state.yaw = yaw_of(trunk)
        state.sole_corners = corners


def sole_corners(
    leg: Sequence[RigidBody], foot: Vector, angles: Angles, trunk: Quaternion
) -> list[Vector]:
    """One sole's corners, relative to the trunk's origin: back right and left, then the front.

    This takes half the time of `kinematics.chain_poses`, as a leg's last three joints are parallel.
    """
    yaw_link, roll_link, *pitch_links = leg
    yawed = multiply(trunk, about(yaw_link.axis, angles[yaw_link.joint]))
    hip = add(rotate(trunk, yaw_link.offset), rotate(yawed, roll_link.offset))
    rolled = multiply(yawed, about(roll_link.axis, angles[roll_link.joint]))

    # From the sole's centre up to the hip, each joint turns the sole about y.
    x, y, z = foot[0] + dimensions.SOLE_AHEAD, foot[1], foot[2]
    pitch = 0.0
    for link in reversed(pitch_links):
        angle = link.axis[1] * angles[link.joint]
        c, s = cos(angle), sin(angle)
        dx, dy, dz = link.offset
        x, y, z = dx + c * x + s * z, dy + y, dz + c * z - s * x
        pitch += angle

    centre = add(hip, rotate(rolled, (x, y, z)))
    length = dimensions.SOLE_HALF_LENGTH
    ahead = rotate(rolled, (length * cos(pitch), 0.0, -length * sin(pitch)))
    left = rotate(rolled, (0.0, dimensions.SOLE_HALF_WIDTH, 0.0))
    back, front = subtract(centre, ahead), add(centre, ahead)
    return [subtract(back, left), add(back, left), subtract(front, left), add(front, left)]
