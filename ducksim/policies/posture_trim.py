"""Integrators that bring the gait's head and pose to their commands.

Without them both would miss, because the servos are soft and have static friction. Each function
takes the last trim, and returns the next one, to be added to the command.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from actors.body.dimensions import LEFT_LEG_LINKS
from actors.body.joints import HOME
from actors.robot.policy import observation_layout as layout
from actors.robot.policy.observation_layout import HEAD_JOINTS, LEFT_LEG_JOINTS, RIGHT_LEG_JOINTS
from ducksim.servo import Array

TRIM_GAIN = 0.1
# An error below the first bound is backlash or noise. One above the second counts as the second.
HEAD_ERROR_BOUNDS = (0.02, 0.07)
POSE_ERROR_BOUNDS = np.array([(0.0005, 0.008, 0.008), (0.004, 0.03, 0.03)])
MAX_HEAD_TRIM_RAD = 0.25
MAX_POSE_TRIM = np.array((0.015, 0.12, 0.12))
SETTLED_HEAD_RAD_S = 0.5
USUAL_HIP_HEIGHT_M = 0.0713


def head_trim(obs: Array, trim: Array) -> Array:
    error = obs[:, layout.HEAD] - obs[:, layout.POSITIONS][:, HEAD_JOINTS]
    settled = np.abs(obs[:, layout.VELOCITIES][:, HEAD_JOINTS]) < SETTLED_HEAD_RAD_S
    return _integrate(trim, np.where(settled, error, 0.0), *HEAD_ERROR_BOUNDS, MAX_HEAD_TRIM_RAD)


def standing_height(obs: Array, height: Array, undisturbed: NDArray[np.bool_]) -> Array:
    """Follows `_height` while the duck just stands, as each trained gait has its own stance."""
    return np.where(undisturbed, height + TRIM_GAIN * (_height(obs) - height), height)


def pose_trim(obs: Array, pose: Array, standing_at: Array, trim: Array) -> Array:
    """`pose` is the height above `standing_at`, the roll and the pitch to hold."""
    gravity = obs[:, layout.GRAVITY]
    error = pose - np.hstack([_height(obs) - standing_at, -gravity[:, 1:2], gravity[:, :1]])
    # With no command there is no trim, so that a duck at rest does not hunt around its goal.
    max_trim = np.minimum(4 * np.abs(pose), MAX_POSE_TRIM)
    ignored, largest = POSE_ERROR_BOUNDS
    return _integrate(trim, error, ignored, largest, max_trim)


def _height(obs: Array) -> Array:
    """The hips' height above the ankles, less its usual value."""
    offsets = obs[:, layout.POSITIONS]
    leg = (offsets[:, LEFT_LEG_JOINTS] - offsets[:, RIGHT_LEG_JOINTS]) / 2 + HOME[LEFT_LEG_JOINTS]
    thigh_pitch = obs[:, layout.GRAVITY][:, :1] + leg[:, 2:3]
    shin_pitch = thigh_pitch - leg[:, 3:4]
    knee, ankle = (link.offset for link in LEFT_LEG_LINKS[3:])
    thigh_m = knee[0] * np.sin(thigh_pitch) - knee[2] * np.cos(thigh_pitch)
    height: Array = thigh_m - ankle[2] * np.cos(shin_pitch) - USUAL_HIP_HEIGHT_M
    return height


def _integrate(trim: Array, error: Array, ignored: Any, largest: Any, max_trim: Any) -> Array:
    counted = np.clip(error, -largest, largest) - np.clip(error, -ignored, ignored)
    trimmed: Array = np.clip(trim + TRIM_GAIN * counted, -max_trim, max_trim)
    return trimmed
