"""Builds the meshes of the view: rounded solids, and pictures that lie on the floor."""

from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import trimesh
from numpy.typing import NDArray
from PIL import Image
from trimesh.visual import TextureVisuals
from trimesh.visual.material import PBRMaterial

from actors.body.rotations import UP, about, multiply, rotate
from protocols.base_models import Vector

Colour = tuple[int, int, int]

_FINER_FROM_MM = (7, 34)
"""A solid gets four times as many triangles at each of these radii."""


@dataclass(frozen=True)
class Paint:
    colour: Colour
    roughness: float = 0.4


@dataclass(frozen=True)
class Solid:
    """An ellipsoid, which is squared off, tapered, bent, turned and moved, in that order.

    Lengths are in millimetres, and angles in degrees.
    """

    paint: Paint
    centre: Vector
    radii: Vector
    square: tuple[float, float] = (2, 2)
    """The exponents of its outline from above and from the side: 2 is round, and 6 nearly a box."""
    taper: tuple[float, float] = (0, 0)
    """The share by which its width and its height grow at the front, and shrink at the back."""
    bend: float = 0
    """How far both of its ends are lifted."""
    turn: Vector = (0, 0, 0)
    """Roll, pitch and yaw."""

    def mirrored(self) -> Self:
        """The same solid on the duck's other side."""
        x, y, z = self.centre
        roll, pitch, yaw = self.turn
        return replace(self, centre=(x, -y, z), turn=(-roll, pitch, -yaw))

    def mesh(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Its vertices, in metres, and its triangles."""
        directions, triangles = _sphere(2 + bisect(_FINER_FROM_MM, max(self.radii)))
        x, y, z = np.abs(directions.T)
        above, side = self.square
        reach = ((x**above + y**above) ** (side / above) + z**side) ** (1 / side)
        points = directions / reach[:, None]
        along = points[:, :1].copy()
        points[:, 1:] *= 1 + along * self.taper
        points *= self.radii
        points[:, 2:] += self.bend * along**2
        roll, pitch, yaw = np.radians(self.turn)
        quat = multiply(about(UP, yaw), multiply(about((0, 1, 0), pitch), about((1, 0, 0), roll)))
        axes = np.array([rotate(quat, tuple(axis)) for axis in np.eye(3)])
        return (points @ axes + self.centre) / 1000, triangles


@cache
def _sphere(subdivisions: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    sphere = trimesh.creation.icosphere(subdivisions)
    return np.array(sphere.vertices), np.array(sphere.faces)


def _vertex_normals(
    vertices: NDArray[np.float64], triangles: NDArray[np.int64]
) -> NDArray[np.float64]:
    """trimesh needs scipy for this."""
    a, b, c = vertices[triangles.T]
    normals = np.zeros_like(vertices)
    np.add.at(normals, triangles, np.cross(b - a, c - a)[:, None])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return normals


def to_glb(solids: Iterable[Solid]) -> bytes:
    """The solids as one binary glTF file. viser's own meshes cannot be glossy."""
    scene = trimesh.Scene()
    for solid in solids:
        linear_rgb = (np.array(solid.paint.colour) / 255) ** 2.2
        material = PBRMaterial(
            baseColorFactor=(*linear_rgb, 1.0),
            roughnessFactor=solid.paint.roughness,
            metallicFactor=0.0,
        )
        vertices, triangles = solid.mesh()
        normals = _vertex_normals(vertices, triangles)
        visual = TextureVisuals(material=material)
        scene.add_geometry(
            trimesh.Trimesh(vertices, triangles, None, normals, visual=visual, process=False)
        )
    return bytes(scene.export(file_type="glb"))


def picture_to_glb(picture: NDArray[np.uint8], size_m: float, repeats: int = 1) -> bytes:
    """A level, unlit square, covered with an RGB or RGBA picture `repeats` times each way."""
    corners = np.array(((0, 0), (1, 0), (1, 1), (0, 1)))
    vertices = np.pad((corners - 0.5) * size_m, ((0, 0), (0, 1)))
    triangles = np.array(((0, 1, 2), (0, 2, 3)))
    # The depth of a huge triangle is too inexact for anything to lie just above it.
    vertices, triangles = trimesh.remesh.subdivide_to_size(vertices, triangles, max_edge=5)
    alpha_mode = "BLEND" if picture.shape[2] == 4 else "OPAQUE"
    material = PBRMaterial(baseColorTexture=Image.fromarray(picture), alphaMode=alpha_mode)
    visual = TextureVisuals(uv=(vertices[:, :2] / size_m + 0.5) * repeats, material=material)
    scene = trimesh.Scene(trimesh.Trimesh(vertices, triangles, visual=visual, process=False))
    return bytes(scene.export(file_type="glb", tree_postprocessor=_make_unlit))


def _make_unlit(gltf: dict[str, Any]) -> None:
    gltf["extensionsUsed"] = ["KHR_materials_unlit"]
    gltf["materials"][0]["extensions"] = {"KHR_materials_unlit": {}}
