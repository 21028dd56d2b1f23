"""Tells from one bus sample whether the robot is upright, standing, or standing steadily."""

from math import hypot

from actors.body.joints import HOME, JOINTS
from actors.robot.bus_data import BusSample

UPRIGHT_GRAVITY_Z = -0.85
CROUCHED_KNEE = 0.6
"""The robot is not standing if its knees are bent, on average, this many radians from HOME."""
STEADY_GRAVITY_Z = -0.98
STEADY_RAD_PER_S = 0.5

_LEFT_KNEE, _RIGHT_KNEE = (i for i, joint in enumerate(JOINTS) if joint.name.endswith("knee"))


def is_upright(sample: BusSample) -> bool:
    return sample.gravity[2] < UPRIGHT_GRAVITY_Z


def is_standing(sample: BusSample) -> bool:
    left, right = (sample.positions[knee] - HOME[knee] for knee in (_LEFT_KNEE, _RIGHT_KNEE))
    # The legs are mirrored, so bending both knees gives their angles opposite signs.
    return is_upright(sample) and abs(left - right) / 2 < CROUCHED_KNEE


def is_steady(sample: BusSample) -> bool:
    level = sample.gravity[2] < STEADY_GRAVITY_Z
    return level and hypot(*sample.gyro) < STEADY_RAD_PER_S and is_standing(sample)
