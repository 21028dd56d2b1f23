"""The poses that an owner holds the limp robot in, and how readings in one become a calibration.

A table and an upright book give a level plane and a plumb line. Each pose puts pivots on that line
or a flat part on one of those planes, which fixes the angles without a protractor.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import atan, atan2, degrees, dist, hypot, radians
from statistics import fmean
from typing import NamedTuple

from actors.body.dimensions import LEFT_LEG_LINKS
from actors.body.joints import JOINTS, Angles
from actors.body.rotations import inverse, roll_and_pitch, rotate, tilted
from protocols.base_models import Vector
from protocols.calibration import MAX_IMU_TILT_DEG, MAX_JOINT_OFFSET_DEG, Calibration, PoseName

MAX_WOBBLE_DEG = 1.5
"""How far a joint, or the trunk, may stray from its mean while it is measured."""
MAX_LEAN_DEG = 2.0
"""How far from level the trunk may be, in a pose that takes the IMU's level as known."""
MAX_HEADING_DEG = 150
"""The IMU omits one part of its quaternion. Near a half turn, it cannot be recovered well."""


@dataclass(frozen=True)
class Pose:
    steps: tuple[str, ...]
    angles: Mapping[str, float]
    """The true angle of each joint that the pose fixes."""
    levels_imu: bool

    @property
    def all_angles(self) -> Angles:
        return [self.angles.get(joint.name, joint.home) for joint in JOINTS]


def _straight_legs() -> dict[str, float]:
    """The shin is upright when hip and knee have equal angles, but the thigh is an angled part."""
    thigh_x, _, thigh_z = LEFT_LEG_LINKS[3].offset
    bend = atan(-thigh_x / thigh_z)
    left = {"hip_yaw": 0.0, "hip_roll": 0.0, "hip_pitch": bend, "knee": bend, "ankle": 0.0}
    return {
        **{f"left_{name}": angle for name, angle in left.items()},
        **{f"right_{name}": -angle for name, angle in left.items()},
    }


_BACK_TO_THE_BOOK = "Stand a hardback book on a level table. Hold the trunk's back flat against it."
POSES: dict[PoseName, Pose] = {
    "legs": Pose(
        steps=(
            _BACK_TO_THE_BOOK,
            "Straighten each leg until its hip, knee and ankle pivots are one above the other: "
            "check that along a second book's upright edge.",
            "Put both soles flat on the table, with the feet square to the book behind.",
        ),
        angles=_straight_legs(),
        levels_imu=True,
    ),
    "head": Pose(
        steps=(
            _BACK_TO_THE_BOOK,
            "Raise the neck until its two pivots are one above the other, along the second book.",
            "Turn the head straight ahead and level, with its face flat against that book and "
            "both sides of the beak equally high.",
        ),
        angles=dict.fromkeys(("neck_pitch", "head_pitch", "head_yaw", "head_roll"), 0.0),
        levels_imu=False,
    ),
}


class Reading(NamedTuple):
    """What robotd reports, with the calibration that it has applied."""

    joints: Angles
    gravity: Vector
    heading: float
    """In the IMU's own frame."""


class ImplausibleError(Exception):
    """The message says what was measured, and what the owner can do."""


def measure(
    pose: Pose, readings: Sequence[Reading], applied: Calibration, so_far: Calibration
) -> Calibration:
    """`so_far`, with what this pose fixes replaced. Raises ImplausibleError."""
    if any(abs(degrees(each.heading)) > MAX_HEADING_DEG for each in readings):
        raise ImplausibleError(
            "the IMU is imprecise facing this way: turn everything a quarter turn"
        )
    gravity = _uncorrected_gravity(readings, applied)
    offsets = {**so_far.joint_offsets, **_joint_offsets(pose, readings, applied)}
    if pose.levels_imu:
        roll, pitch = roll_and_pitch(gravity)
        if (tilt_deg := _tilt_deg(gravity)) > MAX_IMU_TILT_DEG:
            raise ImplausibleError(
                f"the IMU reads {tilt_deg:.1f}° from level, and at most {MAX_IMU_TILT_DEG}° is "
                "plausible: hold the trunk upright, and check [board] version"
            )
        return Calibration(joint_offsets=offsets, imu_roll=roll, imu_pitch=pitch)
    corrected = rotate(tilted(so_far.imu_roll, so_far.imu_pitch), gravity)
    if (lean_deg := _tilt_deg(corrected)) > MAX_LEAN_DEG:
        raise ImplausibleError(
            f"the trunk leans by {lean_deg:.1f}°: hold it upright, or calibrate the legs first"
        )
    return so_far.model_copy(update={"joint_offsets": offsets})


def _tilt_deg(gravity: Vector) -> float:
    x, y, z = gravity
    return degrees(atan2(hypot(x, y), -z))


def _uncorrected_gravity(readings: Sequence[Reading], applied: Calibration) -> Vector:
    x, y, z = map(fmean, zip(*(each.gravity for each in readings), strict=True))
    if max(dist(each.gravity, (x, y, z)) for each in readings) > radians(MAX_WOBBLE_DEG):
        raise ImplausibleError("the trunk moved while it was measured: hold it still")
    return rotate(inverse(tilted(applied.imu_roll, applied.imu_pitch)), (x, y, z))


def _joint_offsets(
    pose: Pose, readings: Sequence[Reading], applied: Calibration
) -> dict[str, float]:
    offsets = {}
    for index, joint in enumerate(JOINTS):
        if joint.name not in pose.angles:
            continue
        angles = [each.joints[index] for each in readings]
        mean = fmean(angles)
        if max(abs(angle - mean) for angle in angles) > radians(MAX_WOBBLE_DEG):
            raise ImplausibleError(f"{joint.name} moved while it was measured: hold it still")
        uncorrected = mean + applied.joint_offsets.get(joint.name, 0.0)
        offsets[joint.name] = uncorrected - pose.angles[joint.name]
    worst = max(offsets, key=lambda name: abs(offsets[name]))
    if abs(offsets[worst]) > radians(MAX_JOINT_OFFSET_DEG):
        raise ImplausibleError(
            f"{worst} is {degrees(offsets[worst]):+.1f}° from the pose, and at most "
            f"{MAX_JOINT_OFFSET_DEG}° is plausible: check the pose, and that servo's horn"
        )
    return offsets
