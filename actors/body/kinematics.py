"""Computes forward kinematics, and the head angles that aim the camera at a point.

Points and poses are in the trunk's frame, unless the caller passes a `trunk` pose.
"""

from collections.abc import Sequence
from math import asin, atan2, cos, hypot, pi, remainder, sin, tau
from typing import NamedTuple

from actors.body.dimensions import CAMERA, CHAINS, HEAD_LINKS, TOF, RigidBody
from actors.body.joints import HEAD, HOME, JOINTS, Angles, HeadAngles
from actors.body.rotations import IDENTITY, about, add, inverse, multiply, rotate, subtract
from protocols.base_models import Quaternion, Vector

HEAD_TO_OPTICAL: Quaternion = (0.5, -0.5, 0.5, -0.5)
_AIM_TOLERANCE = 1e-3


class Transform(NamedTuple):
    pos: Vector
    quat: Quaternion

    def outward(self, point: Vector) -> Vector:
        """Convert a point from this frame to its parent frame."""
        return add(self.pos, rotate(self.quat, point))

    def inward(self, point: Vector) -> Vector:
        """Convert a point from the parent frame to this frame."""
        return rotate(inverse(self.quat), subtract(point, self.pos))


ORIGIN = Transform((0.0, 0.0, 0.0), IDENTITY)


def chain_poses(
    chain: Sequence[RigidBody], angles: Angles, trunk: Transform = ORIGIN
) -> list[Transform]:
    """The pose of each link of a leg or of the neck, from the trunk outward."""
    pos, quat = trunk
    poses = []
    for link in chain:
        pos = add(pos, rotate(quat, link.offset))
        quat = multiply(quat, about(link.axis, angles[link.joint]))
        poses.append(Transform(pos, quat))
    return poses


def skeleton(angles: Angles) -> tuple[Transform, ...]:
    """The poses of the fourteen links, in joint order without the mouth."""
    return tuple(pose for chain in CHAINS for pose in chain_poses(chain, angles))


def sensor_poses(angles: Angles, trunk: Transform = ORIGIN) -> tuple[Transform, Transform]:
    """The poses of the camera and the depth sensor. Each looks along +z, with +x right, +y down."""
    head = chain_poses(HEAD_LINKS, angles, trunk)[-1]
    quat = multiply(head.quat, HEAD_TO_OPTICAL)
    return Transform(head.outward(CAMERA), quat), Transform(head.outward(TOF), quat)


def look_at(point: Vector, neck_offset: float = 0.0) -> tuple[HeadAngles, bool]:
    """Return the head angles that best aim the camera at `point`, and an out-of-reach flag.

    The flag is True if the camera misses the point, or `neck_offset` exceeds the neck's travel.
    """
    neck_link, pitch_link, yaw_link, roll_link = HEAD_LINKS
    wanted_neck = HOME[neck_link.joint] + neck_offset
    neck = _within_travel(neck_link, wanted_neck)
    pivot = chain_poses(HEAD_LINKS, _with_head(neck, 0.0, 0.0))[1]
    x, y, z = subtract(pivot.inward(point), (0.0, yaw_link.offset[1], 0.0))

    # As the head yaws, the camera's axis stays in a plane that is `height` above the pitch joint.
    # Two pitch angles put the point in that plane: one in front of the head, and one behind it.
    height = yaw_link.offset[2] + roll_link.offset[2] + CAMERA[2]
    lean = asin(height / max(height, hypot(x, z)))
    aims = []
    for tilt in (lean, pi - lean):
        pitch = _within_travel(pitch_link, remainder(tilt - atan2(z, x), tau))
        yaw = _within_travel(yaw_link, atan2(y, x * cos(pitch) - z * sin(pitch)))
        right, down, ahead = sensor_poses(_with_head(neck, pitch, yaw))[0].inward(point)
        miss = max(_AIM_TOLERANCE, atan2(hypot(right, down), ahead))
        aims.append((miss, abs(yaw), pitch, yaw))
    miss, _, pitch, yaw = min(aims)
    offsets = (neck - HOME[neck_link.joint], pitch - HOME[pitch_link.joint], yaw, 0.0)
    return offsets, miss > _AIM_TOLERANCE or neck != wanted_neck


def _within_travel(link: RigidBody, angle: float) -> float:
    low, high = JOINTS[link.joint].travel
    return min(high, max(low, angle))


def _with_head(neck: float, pitch: float, yaw: float) -> Angles:
    angles = list(HOME)
    angles[HEAD] = neck, pitch, yaw, 0.0
    return angles
