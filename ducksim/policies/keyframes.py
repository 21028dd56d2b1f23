"""Keyframes of the simulator's scripted moves. Angles are offsets from standing, in radians."""

from dataclasses import dataclass, replace

from ducksim.policies.gait import Leg


@dataclass(frozen=True)
class Keyframe:
    duration_s: float
    """The time to reach this pose from the previous one, by linear interpolation."""
    balance: float
    """How much of the gait's balance feedback is added. At 0 the move is open loop."""
    left: Leg
    head: tuple[float, float, float, float]
    right: Leg
    lag_s: float = 0
    """If not 0, the pose is approached exponentially, with this time constant. This lets a slow
    move be one repeated single-tick keyframe, so that another move can take over at any tick."""

    def mirrored(self) -> "Keyframe":
        return replace(self, left=_opposite(self.right), right=_opposite(self.left))


Motion = tuple[Keyframe, ...]


def _opposite(leg: Leg) -> Leg:
    return -leg[0], -leg[1], -leg[2], -leg[3], -leg[4]


def _symmetric(*rows: tuple[float, ...]) -> Motion:
    """Keyframes in which the legs mirror each other."""
    keys = []
    for time_s, balance, roll, hip, knee, ankle, neck, head in rows:
        leg = (0, roll, hip, knee, ankle)
        keys.append(Keyframe(time_s, balance, leg, (neck, head, 0, 0), _opposite(leg)))
    return tuple(keys)


def duration_s(motion: Motion) -> float:
    return round(sum(key.duration_s for key in motion), 2)


# fmt: off
#         balance hip_roll hip_pitch knee ankle neck_pitch head_pitch
_STAND = (1,      0,       0,      0,     0,    0,     0)
_SEAT =  (0,     -.06,    -.12,   1.24,  -.4,   .15,  1.15)
_FLAT =  (0,     -.15,    -.05,    .18,   .05,  0,     0)

STAY_STANDING = _symmetric((.02, *_STAND))
STAY_SEATED = (replace(_symmetric((.02, *_SEAT))[0], lag_s=.3),)
INTO_SEAT = _symmetric((1, *_SEAT), (.5, *_SEAT))
LIE_FLAT = _symmetric((.4, *_FLAT), (.8, *_FLAT))

#     seconds balance hip_roll hip_pitch knee ankle neck_pitch head_pitch
SIT = _symmetric(
    (.46,  1.44,   .3,     .23,   -.33,   .32,   .16,  1.23),
    (1,     .97,   .27,    .51,   1.02,  -.22,  1.28,  -.5),
    (.28,  1.05,   .47,   -.07,   1.69,   .63,  -.74,   .55),
    (.5, *_SEAT),
)
RISE = _symmetric(
    (.64,   .67,  -.08,    .58,   1.76,  -.54, -1.35,   .58),
    (.34,  0,      .31,    .56,   2.05, -1.43, -1.26,   .31),
    (.2,   0,     -.12,   1.39,   1.39,   .26,   .16,  -.56),
    (.26,  1.5,   -.54,    .21,   -.21,  -.24,  -.02,   .11),
    (.4, *_STAND),
)
PICK = _symmetric(
    (.6,    .75,  0,      -.05,    .69,   .73, -1.01,  -.3),
    (.6,    .47,  0,       .17,   1.4,   1.07, -2.01,  -.68),
    (.3,    .65,  0,       .04,   1.46,  1.08, -1.45,  -.74),
    (.6,   1.12,  0,      -.23,    .7,    .57,  -.59,   .09),
    (.4,   1.25,  0,      -.17,    .13,   .52,  -.36,   .31),
    (.3, *_STAND),
)
FRONT_TO_SEAT = _symmetric(
    (.6,   0,      .2,    1.17,    .29,  -.81,  -.62,  -.02),
    (.62,  0,     -.1,     .99,   1.54,  -.77, -1.29,  -.04),
    (.6,   0,     -.31,    .47,   2.19, -1.61, -2.35, -1.14),
    (.84,  0,     -.07,   -.66,    .43,  -.42, -2.12,   .51),
    (.6, *_SEAT),
    (.6, *_SEAT),
)
BACK_TO_SEAT = _symmetric(
    (.5,   0,     -.2,    -.28,    .22,  -.77,  -.44,  -.33),
    (.66,  0,     -.12,    .73,    .62,  -.88,   .89,  -.51),
    (.58,  0,     -.33,   -.7,    -.03,  -.87,   .88, -1.27),
    (.9,   0,     -.02,  -1.59,    .12, -1.14,   .23,  -.99),
    (.6, *_SEAT),
    (.6, *_SEAT),
)

_LEVEL = (0, 0, 0, 0)
KICK_LEFT = (
    Keyframe(.1,   .86, (.41,   .32,  -.11, -.54, -1.03), _LEVEL, (-.69, -.08, -.2,   .6,   .38)),
    Keyframe(.12,  .7,  (.23,  -.43,   .25,  .08,  -.05), _LEVEL, (.34,   .57,  .3,  -.67, -.32)),
    Keyframe(.06, 1.5,  (-.13, -.7,    .01, -.34,   .68), _LEVEL, (-.79, -.28, -.04,  .84,  .46)),
    Keyframe(.06, 1.5,  (-.61,  .16, -1.03, 1.29,   .1),  _LEVEL, (-.24, -.5,   .33,  .68,  .34)),
    *_symmetric((.2, *_STAND)),
)
# fmt: on
KICK_RIGHT = tuple(key.mirrored() for key in KICK_LEFT)

# Tilting and turning the head, which is the heaviest part, rolls the body off its side.
(_LYING,) = _symmetric((0.5, *_FLAT))
_HEAD_TURNED = replace(_LYING, head=(0.7, 0, 1.5, 0))
OFF_SIDE = (_HEAD_TURNED, _HEAD_TURNED, _LYING, _LYING)
