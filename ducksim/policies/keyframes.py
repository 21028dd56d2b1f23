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
SEAT = (0,      .09,    -.07,     1.06, -.45,  .15,      1.15)
HOME = (0,      0,       0,       0,     0,    0,        0)

#    seconds balance hip_roll hip_pitch knee ankle neck_pitch head_pitch
SIT_TABLE = (
    (0.40, 1.44, 0.45, 0.28, -0.51, 0.27, 0.16, 1.23),
    (0.50, 0.97, 0.42, 0.56, 0.84, -0.27, 1.28, -0.50),
    (0.28, 1.05, 0.62, -0.02, 1.51, 0.58, -0.74, 0.55),
)
RISE_TABLE = (
    (0.26, 0.84, 0.17, 0.77, 1.12, -0.53, -2.72, 0.09),
    (0.11, 0.06, 0.36, 1.16, 1.87, -2.08, -1.15, 1.32),
    (0.08, -0.29, 0.13, 1.29, 1.40, 0.57, 0.45, -0.10),
    (0.27, 1.25, -0.29, -0.50, -1.29, 0.07, -0.02, 0.43),
)
PICK_TABLE = (
    (0.50, 1.0, 0.15, 0.00, 0.51, 0.68, -1.01, -0.30),
    (0.50, 0.7, 0.15, 0.22, 1.22, 1.02, -2.01, -0.68),
    (0.30, 1.0, 0.15, 0.09, 1.28, 1.03, -1.45, -0.74),
    (0.50, 1.5, 0.15, -0.18, 0.52, 0.52, -0.59, 0.09),
    (0.30, 1.5, 0.15, -0.12, -0.05, 0.17, -0.16, 0.11),
)
FRONT_TO_SEAT_TABLE = (
    (0.30, 0.00, 0.35, 1.22, 0.11, -0.86, -0.62, -0.02),
    (0.35, 0.00, 0.05, 1.04, 1.36, -0.82, -1.29, -0.04),
    (0.35, 0.00, -0.16, 0.52, 2.01, -1.66, -2.35, -1.14),
    (0.45, 0.00, 0.08, -0.61, 0.25, -0.47, -2.12, 0.51),
)
BACK_TO_SEAT_TABLE = (
    (0.30, 0.00, -0.05, -0.23, 0.04, -0.82, -0.44, -0.33),
    (0.35, 0.00, 0.03, 0.78, 0.44, -0.93, 0.89, -0.51),
    (0.35, 0.00, -0.18, -0.65, -0.21, -0.92, 0.88, -1.27),
    (0.45, 0.00, 0.13, -1.54, -0.06, -1.19, 0.23, -0.99),
)
#    seconds balance, then hip_yaw hip_roll hip_pitch knee ankle of the left leg and of the right
KICK_LEFT_TABLE = (
    (.1,   .86, .2,   .47,  -.06, -.72, -1.08,  -.3, -.23, -.25,   .78,   .43),
    (.12,  .7,  .1,  -.28,   .3,  -.1,   -.1,    .2,  .42,  .25,  -.49,  -.27),
    (.06, 1.5, -.1,  -.55,   .06, -.52,   .63,  -.3, -.43, -.09,  1.02,   .51),
    (.06, 1.5, -.3,   .31,  -.98, 1.11,   .05,  -.1, -.65,  .28,   .86,   .39),
)
# fmt: on

TO_SEAT = symmetric([(0.3, *SEAT), (0.2, *SEAT)])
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
