"""Models the room and the ducks as flat, coloured quadrilaterals for the camera to draw.

Only a scene file can make a surface orange, which is the colour that the ball detector looks for.
"""

import itertools
import math
import random
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from actors.body import dimensions
from actors.body.kinematics import Transform, chain_poses
from actors.body.rotations import UP, about, add, rotate
from ducksim import mujoco_model
from protocols.base_models import Quaternion, Vector
from protocols.world import Box, Colour, DuckPose, Geometry

Array = NDArray[np.float64]

SKY: Colour = (226, 234, 243)
LIGHT = np.array((-0.36, 0.27, 0.893))
"""The direction towards the light source."""

_TILE = 0.25
_MAX_TILES = 600
"""A floor that would need more has larger tiles, as each one takes time to draw."""
_FLOOR = (196, 198, 200), (168, 173, 180)
_SKIRTING = (240, 240, 238)
_SKIRTING_HEIGHT = 0.04
_SHELLS = (245, 243, 235), (90, 150, 230), (110, 200, 120), (190, 130, 220), (90, 205, 210)
_SERVO = (60, 62, 70)
_BILL = (238, 222, 60)
_EYE = (15, 15, 20)

_NORMALS = np.concatenate((np.eye(3), -np.eye(3)))
_CUBE = np.array(
    [
        [n + a * np.roll(n, 1) + b * np.roll(n, 2) for a, b in ((1, 1), (1, -1), (-1, -1), (-1, 1))]
        for n in _NORMALS
    ]
)


@dataclass(frozen=True)
class Faces:
    corners: Array
    """Has the shape (faces, 4 corners, 3 coordinates). The faces are in drawing order."""
    colours: NDArray[np.int64]


def matrix(quat: Quaternion) -> Array:
    return np.array([rotate(quat, axis) for axis in ((1, 0, 0), (0, 1, 0), (0, 0, 1))]).T


def room(geometry: Geometry) -> Faces:
    """The floor and the inner faces of the outer walls. Everything else is in front of them."""
    size = geometry.floor_size
    tile = _TILE * math.ceil(math.sqrt(size[0] * size[1] / _MAX_TILES) / _TILE)
    shades = random.Random(0)
    corners: list[list[Vector]] = []
    colours = []
    columns, rows = (enumerate(_divide(length, tile)) for length in size)
    for (i, (x0, x1)), (j, (y0, y1)) in itertools.product(columns, rows):
        corners.append([(x0, y0, 0), (x1, y0, 0), (x1, y1, 0), (x0, y1, 0)])
        colours.append(np.add(_FLOOR[(i + j) % 2], shades.randint(-7, 7)))
    x, y = size[0] / 2, size[1] / 2
    for (nx, ny), wall in zip(
        ((1, 0), (0, 1), (-1, 0), (0, -1)), geometry.outer_walls, strict=True
    ):
        half = y if nx else x
        height = wall.size[2]
        panels = [
            (start, end, height, np.add(wall.colour, 8 * (j % 2)))
            for j, (start, end) in enumerate(_divide(2 * half, 2 * tile))
        ]
        skirting = (-half, half, min(height, _SKIRTING_HEIGHT), _SKIRTING)
        for start, end, top, colour in (*panels, skirting):
            outline = ((start, 0), (end, 0), (end, top), (start, top))
            corners.append([(x * nx - s * ny, y * ny + s * nx, z) for s, z in outline])
            colours.append(np.array(colour))
    return Faces(np.array(corners), np.array(colours))


def _divide(length: float, step: float) -> list[tuple[float, float]]:
    """Cut a length that is centred on zero into steps, of which the last may be shorter."""
    half = length / 2
    return [(start, min(half, start + step)) for start in np.arange(-half, half, step).tolist()]


def box_faces(box: Box) -> list[tuple[Array, Array, Array]]:
    """Each of a box's six faces as its corners, its outward normal and its colour."""
    rotation = matrix(about(UP, box.yaw)).T
    corners = (_CUBE * np.array(box.size) / 2) @ rotation + box.centre
    normals = _NORMALS @ rotation
    colours = np.array(box.colour) * _brightness(normals)
    return list(zip(corners, normals, colours, strict=True))


def _brightness(normals: Array) -> Array:
    return np.asarray((0.78 + 0.22 * normals @ LIGHT)[..., None])


def duck(pose: DuckPose, number: int, eye: Array) -> Faces:
    """The faces of a duck that point towards `eye`, with the farthest box first."""
    poses, centres, sizes, paints = zip(*_boxes(pose, _SHELLS[number % len(_SHELLS)]), strict=True)
    rotations = np.array([matrix(each.quat).T for each in poses])
    middles = np.array([each.outward(centre) for each, centre in zip(poses, centres, strict=True)])
    corners = (_CUBE * np.array(sizes)[:, None, None]) @ rotations[:, None] + middles[:, None, None]
    normals = _NORMALS @ rotations
    colours = np.array(paints)[:, None] * _brightness(normals)
    order = np.argsort(-np.linalg.norm(middles - eye, axis=1))
    facing = (((eye - corners[:, :, 0]) * normals).sum(axis=2) > 0)[order]
    return Faces(corners[order][facing], colours[order][facing].astype(np.int64))


def _boxes(pose: DuckPose, shell: Colour) -> list[tuple[Transform, Vector, Vector, Colour]]:
    """Each box of a duck as its link's pose, its centre, its half-size and its colour."""
    trunk = Transform(pose.trunk.pos, pose.trunk.quat)
    left, neck, right = (chain_poses(chain, pose.joints, trunk) for chain in dimensions.CHAINS)
    head = neck[-1]
    sole = (dimensions.SOLE_HALF_LENGTH, dimensions.SOLE_HALF_WIDTH, 0.006)
    boxes = [
        (trunk, *mujoco_model.TRUNK_BOX, shell),
        (neck[0], (0.0, -0.0145, 0.03), (0.01, 0.012, 0.036), _SERVO),
        (head, *mujoco_model.HEAD_BOX, shell),
        (head, (0.087, 0.0, -0.008), (0.012, 0.036, 0.006), _BILL),
        (head, dimensions.CAMERA, (0.005, 0.011, 0.011), _EYE),
    ]
    for leg, foot, side in ((left, dimensions.LEFT_FOOT, 1), (right, dimensions.RIGHT_FOOT, -1)):
        boxes += [
            (leg[2], (-0.018, side * 0.006, -0.011), (0.028, 0.011, 0.018), shell),
            (leg[3], (0.0, side * 0.01, -0.028), (0.011, 0.012, 0.028), _SERVO),
            (leg[4], add(foot, (dimensions.SOLE_AHEAD, 0.0, sole[2])), sole, _BILL),
        ]
    return boxes
