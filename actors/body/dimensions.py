"""The robot's links, their masses, and where its feet and sensors are, in SI units.

At all-zero angles every link's frame is parallel to the trunk's: x forward, y left, z up.
The mouth joint has no link.
"""

from dataclasses import dataclass, replace

from actors.body.joints import JOINTS
from protocols.base_models import Vector

_INDEX = {joint.name: index for index, joint in enumerate(JOINTS)}


@dataclass(frozen=True)
class Mass:
    kg: float
    centre: Vector
    inertia: Vector
    """Moments of inertia about the centre of mass, along the link's own axes."""


@dataclass(frozen=True)
class RigidBody:
    """The link that one joint turns. It has the same name as that joint."""

    name: str
    joint: int
    """The joint's index in `JOINTS`, and in every array that has one value for each joint."""
    offset: Vector
    """The joint's position relative to the previous joint, or to the trunk if it is the first."""
    axis: Vector
    mass: Mass


def _mm(x: float, y: float, z: float) -> Vector:
    return x / 1e3, y / 1e3, z / 1e3


def _mass(grams: float, centre_mm: Vector, inertia_kg_mm2: Vector) -> Mass:
    inertia_kg_m2 = _mm(*_mm(*inertia_kg_mm2))  # A squared length is converted twice.
    return Mass(grams / 1e3, _mm(*centre_mm), inertia_kg_m2)


def _link(name: str, offset_mm: Vector, axis: Vector, mass: Mass) -> RigidBody:
    return RigidBody(name, _INDEX[name], _mm(*offset_mm), axis, mass)


def _mirrored(v: Vector) -> Vector:
    return v[0], -v[1], v[2]


def _right(left: RigidBody) -> RigidBody:
    name = left.name.replace("left", "right")
    mass = replace(left.mass, centre=_mirrored(left.mass.centre))
    return RigidBody(name, _INDEX[name], _mirrored(left.offset), _mirrored(left.axis), mass)


TRUNK = _mass(199.2, (-22.6, 0, 2.8), (124, 146, 115))

# Columns: joint, offset (mm), axis, then mass (g), centre of mass (mm) and inertia (kg mm²).
# fmt: off
LEFT_LEG_LINKS = (
    _link("left_hip_yaw",   (6, 17.5, -5),    (0, 0, -1),
          _mass(23.0,  (1, 0, -16.9),        (3.4, 4.2, 2.3))),
    _link("left_hip_roll",  (16.5, 0, -12.5), (1, 0, 0),
          _mass(6.2,   (-8.3, 14.8, 0),      (0.65, 0.86, 1.16))),
    _link("left_hip_pitch", (-18.5, 25, 0),   (0, 1, 0),
          _mass(48.2,  (-22.9, 13.5, -6.8),  (10.4, 19.8, 16.9))),
    _link("left_knee",      (-35.8, -4, -22), (0, -1, 0),
          _mass(21.6,  (0, 9.5, -31.9),      (5.3, 4.3, 2.2))),
    _link("left_ankle",     (0, 26, -42),     (0, 1, 0),
          _mass(30.0,  (6.2, -15.7, -13.7),  (5.9, 7.7, 11.2))),
)
HEAD_LINKS = (
    _link("neck_pitch",     (26, 14.5, 32.4), (0, -1, 0),
          _mass(36.8,  (0, -14.2, 25),       (17.3, 16.4, 3.1))),
    _link("head_pitch",     (0, 0, 50),       (0, 1, 0),
          _mass(5.7,   (0, -14.5, 11.7),     (1.1, 0.5, 1.0))),
    _link("head_yaw",       (0, -14.5, 18.7), (0, 0, 1),
          _mass(48.6,  (0, -5, 17.8),        (7, 8.1, 9.6))),
    _link("head_roll",      (-17.9, 0, 14.5), (-1, 0, 0),
          _mass(188.8, (32.5, 1.2, 4.6),     (150, 254, 321))),
)
# fmt: on
RIGHT_LEG_LINKS = tuple(map(_right, LEFT_LEG_LINKS))
CHAINS = (LEFT_LEG_LINKS, HEAD_LINKS, RIGHT_LEG_LINKS)
LINKS = tuple(link for chain in CHAINS for link in chain)

# Each point is in the frame of its chain's last link. A foot point is on the sole, below the ankle.
LEFT_FOOT = _mm(0, -14.1, -23.8)
RIGHT_FOOT = _mirrored(LEFT_FOOT)
LEGS = ((LEFT_LEG_LINKS, LEFT_FOOT), (RIGHT_LEG_LINKS, RIGHT_FOOT))
CAMERA = _mm(73.3, 0, 15.5)
TOF = _mm(73.3, 22.4, 13.5)

SOLE_AHEAD = 0.007
"""How far the sole's centre is ahead of the foot point."""
SOLE_HALF_LENGTH = 0.027
SOLE_HALF_WIDTH = 0.0205
