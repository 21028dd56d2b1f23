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
    """If so, the trained gait keeps the duck standing, and `pose` is not used."""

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
SEAT = (0,      .47,     .26,     1.6,   .1,   0,        1.15)
HOME = (0,      0,       0,       0,     0,    0,        0)

#    seconds balance hip_roll hip_pitch knee ankle neck_pitch head_pitch
SIT_TABLE = (
    ( 0.38,  2.28,  0.65, -0.14,  0.30,  0.53, -0.33,  1.15),
    ( 0.66,  0.41,  1.64,  0.79,  1.24,  0.75, -0.28,  1.51),
    ( 0.30,  0.16,  1.83,  0.34,  1.93,  1.75, -2.00,  0.10),
    ( 0.12, -0.99,  1.81,  0.14,  2.25, -0.06, -2.36,  0.49),
)
RISE_TABLE = (
    ( 0.10,  0.70,  0.21, -0.97,  0.83,  1.43, -2.30,  0.53),
    ( 0.08,  0.89,  0.06, -1.27,  1.49,  1.17, -2.15, -0.64),
    ( 0.22,  0.75, -0.01,  0.24, -0.74,  0.38, -0.24,  0.34),
    ( 0.38,  1.31, -0.29,  0.07, -0.06, -0.17,  0.08, -0.09),
)
PICK_TABLE = (
    ( 0.46,  1.48,  0.09,  0.10,  0.65,  0.74, -1.23, -0.29),
    ( 0.42,  0.63,  0.21, -0.43,  1.40,  0.77, -1.87, -1.14),
    ( 0.22,  0.78,  0.14, -0.43,  1.07,  1.28, -1.94, -0.83),
    ( 0.52,  1.38, -0.44,  0.13, -0.34,  0.53, -0.27,  0.08),
    ( 0.38,  1.63, -0.39,  0.06, -0.21,  0.10, -0.07,  0.23),
)
FRONT_TO_SEAT_TABLE = (
    ( 0.28, -0.92, -0.65,  1.69,  0.27, -0.27, -0.80,  0.52),
    ( 0.22, -0.51,  0.07,  1.59,  1.28,  1.41,  0.31, -0.43),
    ( 0.40, -1.22,  0.32, -0.17,  1.82, -1.37, -2.19,  0.39),
    ( 0.44,  1.91,  1.82,  0.42,  2.17,  0.16, -1.40,  2.09),
)
BACK_TO_SEAT_TABLE = (
    ( 0.12, -0.23,  0.58,  0.31,  1.67,  0.63, -1.12,  0.57),
    ( 0.08,  0.46,  0.16, -1.03,  0.45, -1.78,  1.33, -0.05),
    ( 0.20, -1.35, -0.10, -1.26, -0.12, -0.91,  2.06, -2.10),
    ( 0.16,  0.52,  1.41, -2.19,  2.01,  0.08, -2.10, -1.52),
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

TO_SEAT = symmetric([(0.3, *SEAT), (0.3, *SEAT)])
"""The end of each move that leaves the duck seated."""

BALANCE = (replace(symmetric([(0.02, *HOME)])[0], runs_gait=True),)
SETTLE = (replace(BALANCE[0], duration_s=0.5),)
CATCH = (replace(BALANCE[0], duration_s=0.6),)
STAY_SEATED = (replace(symmetric([(0.02, *SEAT)])[0], lag_s=0.3),)
INTO_SEAT = symmetric([(0.7, *SEAT), (0.3, *SEAT)])
LIE_STILL = symmetric([(0.4, *HOME), (0.5, *HOME)])

SIT = symmetric(SIT_TABLE) + TO_SEAT
RISE = symmetric(RISE_TABLE)
PICK = symmetric(PICK_TABLE)
FRONT_TO_SEAT = symmetric(FRONT_TO_SEAT_TABLE) + TO_SEAT
BACK_TO_SEAT = symmetric(BACK_TO_SEAT_TABLE) + TO_SEAT
KICK_LEFT = legs_only(KICK_LEFT_TABLE)
KICK_RIGHT = tuple(key.mirrored() for key in KICK_LEFT)

# Tilting and turning the head, which is the heaviest part, rolls the body off its side.
_HEAD_TURNED = Keyframe(0.4, (0, *[0] * 5, 0.7, 0, 1.5, 0, *[0] * 5))
OFF_SIDE = (_HEAD_TURNED, _HEAD_TURNED, *LIE_STILL)
