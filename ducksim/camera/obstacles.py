"""Orders the faces of a scene's walls and boxes from far to near, for any position of the camera.

Sorting by distance goes wrong for a long wall, or for boxes that overlap. A binary space partition
(BSP) is exact: it is built once, and cuts each face that crosses the plane of an earlier one.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ducksim.camera import scenery
from ducksim.camera.scenery import Array, Faces
from protocols.world import Geometry

Plane = tuple[float, float, float, float]
"""A normal and an offset. A point is in front if its product with the normal exceeds the offset."""
Polygon = list[list[float]]

_ON_PLANE_M = 1e-6


class _Face(NamedTuple):
    corners: Polygon
    plane: Plane
    colour: list[float]


@dataclass
class _Node:
    plane: Plane
    quads: list[int] = field(default_factory=list)
    """The indices of the quadrilaterals that lie in the plane."""
    children: dict[bool, "_Node"] = field(default_factory=dict)
    """Keyed by whether the child is in front of the plane."""


class Obstacles:
    def __init__(self, geometry: Geometry) -> None:
        faces = sorted(_faces(geometry), key=lambda face: -_area(np.array(face.corners)))
        self._quads: list[_Face] = []
        self._root = _Node((0, 0, 1, 0))
        for face in faces:
            self._insert(face)
        self._corners = np.array([each.corners for each in self._quads]).reshape(-1, 4, 3)
        self._planes = np.array([each.plane for each in self._quads]).reshape(-1, 4)
        self._colours = np.array([each.colour for each in self._quads], np.int64).reshape(-1, 3)

    def seen_from(self, eye: Array) -> Faces:
        """The faces that point towards `eye`, farthest first."""
        point = eye.tolist()
        order: list[int] = []
        pending: list[_Node | list[int] | None] = [self._root]
        while pending:
            if isinstance(item := pending.pop(), _Node):
                side = _height(item.plane, point) > 0
                pending += item.children.get(side), item.quads, item.children.get(not side)
            elif item:
                order += item
        indices = np.array(order, np.int64)
        return self._select(indices[self._facing(eye)[indices]])

    def between(self, eye: Array, point: Array) -> Faces:
        """The faces that hide a small object at `point`, wherever the picture has them overlap."""
        return self._select(np.flatnonzero(self._facing(eye) & ~self._facing(point)))

    def _facing(self, point: Array) -> NDArray[np.bool_]:
        return np.asarray(self._planes[:, :3] @ point > self._planes[:, 3])

    def _select(self, indices: NDArray[np.int64]) -> Faces:
        return Faces(self._corners[indices], self._colours[indices])

    def _insert(self, face: _Face) -> None:
        pending = [(self._root, face.corners)]
        while pending:
            node, polygon = pending.pop()
            heights = [_height(node.plane, corner) for corner in polygon]
            in_front = max(heights) > _ON_PLANE_M
            behind = min(heights) < -_ON_PLANE_M
            if in_front and behind:
                parts = {True: clip(polygon, heights), False: clip(polygon, [-h for h in heights])}
            elif in_front or behind:
                parts = {in_front: polygon}
            else:
                parts = {}
                self._add_quads(node, face._replace(corners=polygon))
            for side, part in parts.items():
                if side not in node.children:
                    node.children[side] = _Node(face.plane)
                pending.append((node.children[side], part))

    def _add_quads(self, node: _Node, face: _Face) -> None:
        """Store a convex face as a fan of quadrilaterals. A triangle repeats its last corner."""
        first, *others = face.corners
        others.append(others[-1])
        for index in range(0, len(others) - 2, 2):
            node.quads.append(len(self._quads))
            self._quads.append(face._replace(corners=[first, *others[index : index + 3]]))


def clip(polygon: Polygon, heights: list[float]) -> Polygon:
    """The part of a convex polygon that is above a plane, given each corner's height above it."""
    kept = []
    corners = list(zip(polygon, heights, strict=True))
    for (a, a_height), (b, b_height) in zip(corners, corners[1:] + corners[:1], strict=True):
        if a_height >= 0:
            kept.append(a)
        if (a_height >= 0) != (b_height >= 0):
            fraction = a_height / (a_height - b_height)
            kept.append([start + fraction * (end - start) for start, end in zip(a, b, strict=True)])
    return kept


def _faces(geometry: Geometry) -> list[_Face]:
    """The faces of every wall and box, without the parts that are past the floor's edges."""
    x, y = (length / 2 for length in geometry.floor_size)
    bounds = (1, 0, 0, -x), (-1, 0, 0, -x), (0, 1, 0, -y), (0, -1, 0, -y)
    faces = []
    for box in (*geometry.walls, *geometry.boxes):
        for corners, normal, colour in scenery.box_faces(box):
            polygon = corners.tolist()
            for bound in bounds:
                polygon = clip(polygon, [_height(bound, corner) for corner in polygon])
            if polygon and corners[:, 2].max() > _ON_PLANE_M:
                nx, ny, nz = normal.tolist()
                plane = (nx, ny, nz, float(normal @ corners[0]))
                faces.append(_Face(polygon, plane, colour.tolist()))
    return faces


def _height(plane: Plane, point: list[float]) -> float:
    return plane[0] * point[0] + plane[1] * point[1] + plane[2] * point[2] - plane[3]


def _area(corners: Array) -> float:
    return float(np.linalg.norm(np.cross(corners, np.roll(corners, 1, axis=0)).sum(axis=0))) / 2
