"""What the duck looks like: the solids on each link, in that link's frame and in millimetres.

The shells stay close to the simulator's collision boxes, so that a duck rests on the floor in any
pose. Each joint has a servo or a round cover centred on it, so that no angle opens a gap.
"""

from actors.body import dimensions
from robotctl.view.shapes import Colour, Paint, Solid

TRUNK = "trunk"
JAW = "mouth"
JAW_HINGE = (0.031, 0.0, -0.008)
"""In metres, in the head's frame. The jaw opens about +y."""

SHELL_COLOURS: tuple[Colour, ...] = (
    (255, 196, 20),
    (110, 170, 245),
    (120, 210, 130),
    (195, 145, 235),
    (90, 210, 215),
)

_ORANGE = Paint((255, 100, 0), 0.35)
_TONGUE = Paint((190, 40, 45))
_BLUSH = Paint((255, 140, 100), 0.6)
_SERVO = Paint((52, 56, 66), 0.5)
_METAL = Paint((205, 210, 218), 0.3)
_WHITE = Paint((255, 253, 246))
_PUPIL = Paint((16, 16, 24), 0.35)

_BOX = (5, 5)
_DISC = (2, 6)


def solids_by_link(colour: Colour) -> dict[str, list[Solid]]:
    """The keys are TRUNK, JAW, and the name of every link in `dimensions.LINKS`."""
    shell = Paint(colour)
    red, green, blue = colour
    trim = Paint((round(red * 0.98), round(green * 0.86), round(blue * 0.7)))
    links = {TRUNK: _trunk(shell, trim), "head_roll": _head(shell, trim), JAW: _jaw()}
    links |= _neck(shell)
    for name, solids in _left_leg(shell).items():
        links[f"left_{name}"] = solids
        links[f"right_{name}"] = [solid.mirrored() for solid in solids]
    return links


def _pair(*solids: Solid) -> list[Solid]:
    return [*solids, *(solid.mirrored() for solid in solids)]


def _axle(y: float, radius: float, half_length: float) -> list[Solid]:
    """A servo's barrel on a pitch joint, with a metal horn at each end."""
    return [
        Solid(_SERVO, (0, y, 0), (radius, radius, half_length), _DISC, turn=(90, 0, 0)),
        Solid(_METAL, (0, y, 0), (radius / 2, radius / 2, half_length + 1), _DISC, turn=(90, 0, 0)),
    ]


def _trunk(shell: Paint, trim: Paint) -> list[Solid]:
    body = Solid(shell, (-7, 0, 4), (49, 41, 37), (2.2, 2.2), taper=(0.06, 0.06))
    tail = Solid(shell, (-42, 0, 17), (29, 22, 15), taper=(0.5, 0.62), bend=5, turn=(0, 30, 0))
    wing = _pair(
        Solid(trim, (-11, 38, 14), (32, 8, 16), taper=(0.3, 0.35), bend=3, turn=(16, 10, -4)),
        Solid(trim, (-19, 41, 7), (25, 6, 9), taper=(0.2, 0.3), bend=2, turn=(0, 4, -3)),
        Solid(trim, (-12, 41.5, 2), (22, 6, 8), taper=(0.2, 0.3), bend=2, turn=(0, -6, -3)),
    )
    collar = Solid(_WHITE, (22, 0, 30), (19, 21, 7), (2.2, 2.6), turn=(0, 30, 0))
    return [body, tail, *wing, collar]


def _neck(shell: Paint) -> dict[str, list[Solid]]:
    middle = -dimensions.HEAD_LINKS[0].offset[1] * 1000
    return {
        "neck_pitch": [
            *_axle(middle, 10, 14),
            Solid(shell, (0, middle, 24), (12.5, 12.5, 31), (2.2, 5)),
        ],
        "head_pitch": [*_axle(middle, 11, 14), Solid(_SERVO, (0, middle, 11), (9, 10, 11), _DISC)],
        "head_yaw": [Solid(_SERVO, (-2, 0, 3), (14, 14, 14), _DISC)],
    }


def _head(shell: Paint, trim: Paint) -> list[Solid]:
    skull = Solid(shell, (9, 0, 11), (46, 45, 38), (2.15, 2.2))
    bill = Solid(_ORANGE, (56, 0, -2), (30, 29, 7), (2.8, 2.2), taper=(-0.05, -0.25), bend=2.5)
    bridge = Solid(_ORANGE, (54, 0, 3), (20, 17, 8.5), bend=2, turn=(0, 24, 0))
    eye = _pair(
        Solid(_WHITE, (39.5, 27, 21), (5.5, 12.5, 14), turn=(0, -17, 42)),
        Solid(_PUPIL, (42.8, 27.4, 21.3), (4, 9.2, 10.6), turn=(0, -17, 38)),
        Solid(_WHITE, (44.2, 29, 26.2), (1.6, 2.9, 2.9), turn=(0, -26, 40)),
    )
    cheek = _pair(Solid(_BLUSH, (33.3, 36.2, 3), (2.8, 7.5, 5), turn=(0, 13, 57)))
    nostril = _pair(Solid(_TONGUE, (64, 6, 6.2), (2.4, 1.3, 1), turn=(-12, 22, 0)))
    tuft = [
        Solid(trim, (11, 0, 52), (12, 4.5, 4.5), taper=(0.4, 0.4), bend=-2, turn=(0, 55, 0)),
        Solid(trim, (2, 0, 50), (11, 4, 4), taper=(0.4, 0.4), bend=-2, turn=(0, 30, 0)),
    ]
    return [skull, bill, bridge, *eye, *cheek, *nostril, *tuft]


def _jaw() -> list[Solid]:
    return [
        Solid(_ORANGE, (22, 0, 0), (29, 25, 5.5), (2.6, 2.2), taper=(-0.05, -0.2), bend=2),
        Solid(_TONGUE, (25, 0, 3.8), (18, 14, 2.2)),
    ]


def _left_leg(shell: Paint) -> dict[str, list[Solid]]:
    _, y, sole = (1000 * each for each in dimensions.LEFT_FOOT)
    return {
        "hip_yaw": [Solid(_SERVO, (0, 0, -10), (12, 11, 12), _BOX)],
        "hip_roll": [Solid(_SERVO, (-18.5, 10, 0), (10, 14, 10), _BOX)],
        "hip_pitch": [
            *_axle(-1, 10, 12),
            Solid(shell, (-17, 0, -10.5), (26, 10, 14), (3, 2.4), (0, 0.15), turn=(0, -31.6, 0)),
        ],
        "knee": [
            *_axle(5, 10, 14),
            Solid(_ORANGE, (0, 10, -21), (7.5, 7.5, 23), (3, 5), turn=(4, 0, 0)),
        ],
        "ankle": [
            *_axle(y, 9, 11),
            Solid(_ORANGE, (0, y, -13), (11, 10, 10), (2.5, 3)),
            Solid(_ORANGE, (6, y, sole + 3.5), (27, 17, 3.5), (4, 4), taper=(0.4, -0.1)),
            Solid(_ORANGE, (15, y, sole + 4.8), (22, 6, 4.8), (2.4, 2.4)),
            Solid(_ORANGE, (14, y + 10, sole + 4.5), (22, 5.5, 4.5), (2.4, 2.4), turn=(0, 0, 23)),
            Solid(_ORANGE, (14, y - 10, sole + 4.5), (22, 5.5, 4.5), (2.4, 2.4), turn=(0, 0, -23)),
        ],
    }
