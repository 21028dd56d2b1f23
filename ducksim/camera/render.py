"""Draws what a duck's camera sees, except the duck's own body, without OpenGL.

The room is drawn first, then its walls and boxes, then the balls and ducks. Each group is drawn
farthest first, so that nearer objects cover it.
"""

import contextlib
import math
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from ducksim.camera import scenery
from ducksim.camera.obstacles import Obstacles, clip
from ducksim.camera.scenery import Array, Faces
from protocols.state import Frame
from protocols.world import Ball, Geometry, Scene

_NEAR_PLANE_M = 0.01
_DUCK_RADIUS_M = 0.25
_CUBE_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1


class Renderer:
    def __init__(self, geometry: Geometry) -> None:
        self._room = scenery.room(geometry)
        self._obstacles = Obstacles(geometry)
        self._balls = geometry.balls

    def render(
        self, scene: Scene, name: str, size: tuple[int, int], focal_px: float
    ) -> Image.Image:
        view = _View(scene.ducks[name].camera, size, focal_px)
        view.draw(self._room)
        view.draw(self._obstacles.seen_from(view.eye))
        objects: list[tuple[Ball | str, Array]] = [
            (ball, np.array(at.position)) for ball, at in zip(self._balls, scene.balls, strict=True)
        ]
        objects += [(key, np.array(d.trunk.pos)) for key, d in scene.ducks.items() if key != name]
        for thing, centre in sorted(
            objects, key=lambda each: -math.dist(each[1][:2], view.eye[:2])
        ):
            radius = thing.radius if isinstance(thing, Ball) else _DUCK_RADIUS_M
            if not view.in_view(centre, radius):
                continue
            with view.behind(self._obstacles.between(view.eye, centre), centre, radius):
                if isinstance(thing, Ball):
                    view.draw_ball(centre, thing)
                else:
                    number = list(scene.ducks).index(thing)
                    view.draw(scenery.duck(scene.ducks[thing], number, view.eye))
        return view.image


class _View:
    def __init__(self, camera: Frame, size: tuple[int, int], focal_px: float) -> None:
        self.image = Image.new("RGB", size, scenery.SKY)
        self.eye = np.array(camera.pos)
        self._rotation = scenery.matrix(camera.quat)
        self._focal_px = focal_px
        self._mid_px = np.array(size) / 2
        self._pen = ImageDraw.Draw(self.image)
        x, y = self._mid_px
        f = focal_px
        sides = np.array(((f, 0, x), (-f, 0, x), (0, f, y), (0, -f, y), (0, 0, 1)))
        self._frustum_normals = (sides / np.linalg.norm(sides, axis=1, keepdims=True)).T

    def in_view(self, centre: Array, radius: float) -> bool:
        return bool((self._to_camera(centre) @ self._frustum_normals > -radius).all())

    def draw(self, faces: Faces) -> None:
        for outline, colour in self._outlines(faces):
            self._pen.polygon(outline, tuple(colour))

    @contextlib.contextmanager
    def behind(self, faces: Faces, centre: Array, radius: float) -> Iterator[None]:
        """Whatever is drawn meanwhile, inside the given sphere, leaves these faces uncovered."""
        if not (outlines := self._outlines(faces)):
            yield
            return
        mask = Image.new("1", self.image.size)
        pen = ImageDraw.Draw(mask)
        for outline, _ in outlines:
            pen.polygon(outline, 1)
        bounds = self._bounds_px(centre, radius)
        before = self.image.crop(bounds)
        yield
        self.image.paste(before, bounds, mask.crop(bounds))

    def draw_ball(self, position: Array, ball: Ball) -> None:
        """Ray-trace a ball, with an anti-aliased edge.

        The edge must be exact, because the robot estimates the ball's distance from its size.
        """
        centre = self._to_camera(position)
        radius = ball.radius
        distance = float(np.linalg.norm(centre))
        left, top, right, bottom = self._bounds_px(position, radius)
        if distance <= radius or right <= left or bottom <= top:
            return
        x = ((np.arange(left, right) + 0.5 - self._mid_px[0]) / self._focal_px).astype(np.float32)
        y = ((np.arange(top, bottom) + 0.5 - self._mid_px[1]) / self._focal_px).astype(np.float32)
        length = np.sqrt(x**2 + (y**2 + 1)[:, None])

        def dot_with_rays(vector: Array) -> Array:
            a, b, c = vector.tolist()
            return np.asarray((a * x + (b * y + c)[:, None]) / length)

        nearest = dot_with_rays(centre)
        light = scenery.LIGHT @ self._rotation
        miss = np.sqrt(np.maximum(0, distance**2 - nearest**2))
        cover = np.clip(0.5 + (radius - miss) * self._focal_px / distance, 0, 1)
        cover[nearest <= 0] = 0
        depth = nearest - np.sqrt(np.maximum(0, radius**2 - miss**2))
        lit = np.clip((depth * dot_with_rays(light) - float(centre @ light)) / radius, -1, 1)
        channels = [_channel((0.8 + 0.2 * lit) * level) for level in ball.colour]
        self.image.paste(Image.merge("RGB", channels), (left, top), _channel(255 * cover))

    def _outlines(self, faces: Faces) -> list[tuple[list[float], list[int]]]:
        """The outline in pixels, and the colour, of each face that is in view."""
        if not len(faces.corners):
            return []
        points = self._to_camera(faces.corners.reshape(-1, 3))
        shown = (points @ self._frustum_normals > 0).reshape(-1, 4, 5).any(axis=1).all(axis=1)
        corners = points.reshape(-1, 4, 3)[shown]
        outlines = self._project(corners).reshape(-1, 8).tolist()
        for index in np.flatnonzero((corners[..., 2] < _NEAR_PLANE_M).any(axis=1)):
            depths = corners[index, :, 2] - _NEAR_PLANE_M
            in_front = np.reshape(clip(corners[index].tolist(), depths.tolist()), (-1, 3))
            outlines[index] = self._project(in_front).ravel().tolist()
        coloured = zip(outlines, faces.colours[shown].tolist(), strict=True)
        return [(outline, colour) for outline, colour in coloured if outline]

    def _bounds_px(self, centre: Array, radius: float) -> tuple[int, int, int, int]:
        """The left, top, right and bottom of the part of the image that a sphere may cover."""
        corners = self._project(self._to_camera(centre) + radius * _CUBE_CORNERS)
        edges = corners.min(axis=0) - 1, corners.max(axis=0) + 2
        left, top, right, bottom = np.clip(edges, 0, self.image.size).astype(int).ravel().tolist()
        return left, top, right, bottom

    def _to_camera(self, points: Array) -> Array:
        return np.asarray((points - self.eye) @ self._rotation)

    def _project(self, points: Array) -> Array:
        depth = np.maximum(_NEAR_PLANE_M, points[..., 2:])
        return np.asarray(points[..., :2] * (self._focal_px / depth) + self._mid_px)


def _channel(levels: Array) -> Image.Image:
    return Image.fromarray(levels.astype(np.uint8))
