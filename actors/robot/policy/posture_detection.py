"""Tells from one bus sample whether the robot is lying, seated, standing or standing steadily."""

from math import cos, hypot, radians

from actors.body.dimensions import LEGS
from actors.body.joints import HOME, Angles
from actors.body.kinematics import Transform, chain_poses
from actors.body.rotations import IDENTITY
from actors.robot.bus_data import BusSample
from protocols.base_models import Quaternion

LYING_GRAVITY_Z = -cos(radians(45))
STEADY_GRAVITY_Z = -0.98
STEADY_RAD_PER_S = 0.5
SEATED_BELOW = 0.7
"""A share of the standing height. The deepest crouch of `robot.pose` leaves about 0.8."""


def height_over_feet(angles: Angles, orientation: Quaternion = IDENTITY) -> float:
    """How far the trunk is above the lower foot."""
    trunk = Transform((0.0, 0.0, 0.0), orientation)
    return -min(chain_poses(links, angles, trunk)[-1].outward(foot)[2] for links, foot in LEGS)


STANDING_HEIGHT_M = height_over_feet(HOME)


def is_lying(sample: BusSample) -> bool:
    return sample.gravity[2] > LYING_GRAVITY_Z


def is_seated(sample: BusSample) -> bool:
    is_low = height_over_feet(sample.positions, sample.quat) < SEATED_BELOW * STANDING_HEIGHT_M
    return is_low and not is_lying(sample)


def is_standing(sample: BusSample) -> bool:
    return not (is_lying(sample) or is_seated(sample))


def is_steady(sample: BusSample) -> bool:
    level = sample.gravity[2] < STEADY_GRAVITY_Z
    return level and hypot(*sample.gyro) < STEADY_RAD_PER_S and is_standing(sample)
