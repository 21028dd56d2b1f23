"""Keyframes of the simulator's scripted moves. Angles are offsets from the home pose, in radians.

`python -m ducksim.training.keyframe_search MOVE` improves a move's table, and prints the new one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ducksim.policies.mirror import MIRROR_JOINTS


@dataclass(frozen=True)
class Keyframe:
    duration_s: float
    """The time to reach this pose from the previous one, by linear interpolation."""
    pose: tuple[float, ...]
    """The gain of the balance feedback (at 0 the move is open loop), then each joint's offset."""
    lag_s: float = 0
    """If not 0, the pose is approached exponentially, with this time constant. This lets a slow
    move be one repeated single-tick keyframe, so that another move can take over at any tick."""
    runs_gait: bool = False
    """If so, a policy that holds the trained gait runs that in place of `pose`."""

    def mirrored(self) -> "Keyframe":
        offsets = np.array(self.pose[1:]) @ MIRROR_JOINTS
        return replace(self, pose=(self.pose[0], *offsets.tolist()))


Motion = tuple[Keyframe, ...]
Table = Sequence[Sequence[float]]


def symmetric(rows: Iterable[Sequence[float]]) -> Motion:
    """Keyframes in which the legs mirror each other."""
    keys = []
    for time_s, balance, roll, hip, knee, ankle, neck, head in rows:
        left = (0, roll, hip, knee, ankle)
        right = (0, -roll, -hip, -knee, -ankle)
        keys.append(Keyframe(time_s, (balance, *left, neck, head, 0, 0, *right)))
    return tuple(keys)


def legs_only(rows: Iterable[Sequence[float]]) -> Motion:
    """Keyframes in which the head stays at home."""
    return tuple(Keyframe(row[0], (*row[1:7], 0, 0, 0, 0, *row[7:])) for row in rows)


def duration_s(motion: Motion) -> float:
    return round(sum(key.duration_s for key in motion), 2)


# fmt: off
#       balance hip_roll hip_pitch knee ankle neck_pitch head_pitch
SEAT = (0,      .55,     .5,      1.7,  1.25, -.6,       1.15)
"""Squatting on flat feet, with the knees on the floor."""
REST = (0,      .47,     .26,     1.6,   .1,   0,        1.15)
"""On the knees and heels, much as in robotd's rest pose. Getting up passes through it."""
STAND = (1,     .06,    -.03,    -.06,  -.08,  0,        0)
HOME = (0,      0,       0,       0,     0,    0,        0)

#    seconds balance hip_roll hip_pitch knee ankle neck_pitch head_pitch
SIT_TABLE = (
    ( 0.52,  2.05,  0.53,  0.31,  0.38,  0.43, -0.20,  0.64),
    ( 0.68,  0.97,  0.75,  0.57,  1.32,  1.16, -0.34,  1.18),
    ( 0.30,  0.47,  0.82,  0.63,  1.68,  1.46, -0.65,  1.14),
)
KNEEL_TABLE = (
    ( 0.06,  1.99,  0.64, -0.07,  0.19, -0.03, -0.27,  0.18),
    ( 0.24,  1.24,  1.28,  0.89,  1.11,  0.73, -0.43,  0.72),
    ( 0.16,  0.33,  1.00,  1.64,  2.14,  0.85, -2.35,  1.70),
    ( 0.18, -0.24,  0.70,  1.24,  2.33, -2.29, -2.39,  2.01),
)
RISE_TABLE = (
    ( 0.20,  0.91,  0.44, -0.23,  1.31,  1.50, -1.62,  0.72),
    ( 0.24,  0.61, -0.12,  0.14, -0.70,  0.38, -0.44, -0.05),
    ( 0.34,  1.42, -0.15,  0.01, -0.20, -0.07, -0.21, -0.12),
)
RISE_FROM_REST_TABLE = (
    ( 0.10,  0.56, -0.00, -0.80,  0.92,  1.49, -2.35,  0.50),
    ( 0.08,  0.72, -0.04, -1.28,  1.37,  1.24, -2.09, -0.42),
    ( 0.22,  0.78, -0.08,  0.27, -0.71,  0.28,  0.10,  0.51),
    ( 0.38,  1.32, -0.42,  0.13,  0.00, -0.26,  0.08, -0.33),
)
PICK_TABLE = (
    ( 0.46,  1.48,  0.09,  0.10,  0.65,  0.74, -1.23, -0.29),
    ( 0.42,  0.63,  0.21, -0.43,  1.40,  0.77, -1.87, -1.14),
    ( 0.22,  0.78,  0.14, -0.43,  1.07,  1.28, -1.94, -0.83),
    ( 0.52,  1.38, -0.44,  0.13, -0.34,  0.53, -0.27,  0.08),
    ( 0.38,  1.63, -0.39,  0.06, -0.21,  0.10, -0.07,  0.23),
)
FRONT_TO_REST_TABLE = (
    ( 0.28, -0.92, -0.65,  1.69,  0.27, -0.27, -0.80,  0.52),
    ( 0.22, -0.51,  0.07,  1.59,  1.28,  1.41,  0.31, -0.43),
    ( 0.40, -1.22,  0.32, -0.17,  1.82, -1.37, -2.19,  0.39),
    ( 0.44,  1.91,  1.82,  0.42,  2.17,  0.16, -1.40,  2.09),
)
BACK_TO_REST_TABLE = (
    ( 0.10, -0.26,  0.30,  0.30,  1.48,  0.53, -1.14,  0.42),
    ( 0.06,  0.59,  0.12, -1.13,  0.08, -1.92,  1.17, -0.34),
    ( 0.22, -1.21,  0.29, -1.25, -0.16, -1.11,  2.19, -2.03),
    ( 0.14,  0.56,  1.16, -2.09,  2.01,  0.06, -2.10, -1.42),
)
#    seconds balance, then hip_yaw hip_roll hip_pitch knee ankle of the left leg and of the right
KICK_LEFT_TABLE = (
    ( 0.06,  0.60,  0.05,  0.21,  0.19, -0.11,  0.02,  0.53, -0.07, -0.08, -0.29,  0.03),
    ( 0.06,  0.48,  0.25,  0.76, -0.46, -1.53, -1.44, -0.00, -0.69,  0.74,  0.80,  0.56),
    ( 0.04,  1.12,  0.11, -1.00, -0.07, -0.20, -0.46,  0.28, -0.52, -0.12, -0.66, -0.64),
    ( 0.06,  1.09, -0.25, -0.52, -0.07,  0.16,  0.26, -0.23, -0.52,  0.01,  0.63, -0.18),
    ( 0.06,  1.49, -0.54,  1.30, -1.53,  2.09, -0.19, -0.28, -0.49,  0.10,  1.40, -0.47),
)
# fmt: on

BALANCE = (replace(symmetric([(0.02, *STAND)])[0], runs_gait=True),)
SETTLE = (replace(BALANCE[0], duration_s=0.5),)
CATCH = (replace(BALANCE[0], duration_s=0.6),)
LIE_STILL = symmetric([(0.4, *HOME), (0.5, *HOME)])

STAY_SEATED = (replace(symmetric([(0.02, *SEAT)])[0], lag_s=0.3),)
STAY_RESTING = (replace(symmetric([(0.02, *REST)])[0], lag_s=0.3),)
INTO_SEAT = symmetric([(0.7, *SEAT), (0.3, *SEAT)])
INTO_REST = symmetric([(0.7, *REST), (0.3, *REST)])
END_SEATED = symmetric([(0.2, *SEAT), (0.2, *SEAT)])
END_RESTING = symmetric([(0.3, *REST), (0.3, *REST)])

SIT = symmetric(SIT_TABLE) + END_SEATED
END_KNEELING = symmetric([(0.3, *REST), (0.1, *REST)])
KNEEL = symmetric(KNEEL_TABLE) + END_KNEELING
"""Sits down in REST, from which robotd's ramp to its rest pose does not tip the duck."""
RISE = symmetric(RISE_TABLE)
RISE_FROM_REST = symmetric(RISE_FROM_REST_TABLE)
PICK = symmetric(PICK_TABLE)
FRONT_TO_REST = symmetric(FRONT_TO_REST_TABLE) + END_RESTING
BACK_TO_REST = symmetric(BACK_TO_REST_TABLE) + END_RESTING
KICK_LEFT = legs_only(KICK_LEFT_TABLE)
KICK_RIGHT = tuple(key.mirrored() for key in KICK_LEFT)

# Tilting and turning the head, which is the heaviest part, rolls the body off its side.
_HEAD_TURNED = Keyframe(0.4, (0, *[0] * 5, 0.7, 0, 1.5, 0, *[0] * 5))
OFF_SIDE = (_HEAD_TURNED, _HEAD_TURNED, *LIE_STILL)
# If that fails, it turns the head the other way and swings both legs back.
_LEGS_BACK = Keyframe(0.4, (0, 0, 0.1, 1.7, 0, 0, -0.7, 0.2, -2, 0, 0, -0.1, -1.7, 0, 0))
OFF_SIDE_AGAIN = (_LEGS_BACK, _LEGS_BACK, *LIE_STILL)
