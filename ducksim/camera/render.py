"""Draws what a duck's camera sees, except the duck's own body, without OpenGL.

Objects are drawn farthest first, so that nearer ones cover them.
"""

import math

import numpy as np
from PIL import Image, ImageDraw

from ducksim import mujoco_model
from ducksim.camera import scenery
from ducksim.camera.scenery import Array, Faces
from protocols.state import Frame
from protocols.world import Scene

_NEAR_PLANE_M = 0.01
_DUCK_RADIUS_M = 0.25
_ROOM = scenery.room()


def render(scene: Scene, name: str, size: tuple[int, int], focal_px: float) -> Image.Image:
    view = _View(scene.ducks[name].camera, size, focal_px)
    view.draw(_ROOM)
    centres = {other: duck.trunk.pos for other, duck in scene.ducks.items() if other != name}
    objects = [(None, scene.ball.position), *centres.items()]
    for other, centre in sorted(objects, key=lambda each: -math.dist(each[1][:2], view.eye[:2])):
        if other is None:
            view.draw_ball(np.array(centre))
        elif view.in_view(np.array(centre), _DUCK_RADIUS_M):
            view.draw(scenery.duck(scene.ducks[other], list(scene.ducks).index(other), view.eye))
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
        points = self._to_camera(faces.corners.reshape(-1, 3))
        shown = (points @ self._frustum_normals > 0).reshape(-1, 4, 5).any(axis=1).all(axis=1)
        corners = points.reshape(-1, 4, 3)[shown]
        outlines = self._project(corners).reshape(-1, 8).tolist()
        for index in np.flatnonzero((corners[..., 2] < _NEAR_PLANE_M).any(axis=1)):
            outlines[index] = self._project(_clip_to_near_plane(corners[index])).ravel().tolist()
        for outline, colour in zip(outlines, faces.colours[shown].tolist(), strict=True):
            if outline:
                self._pen.polygon(outline, tuple(colour))

    def draw_ball(self, position: Array) -> None:
        """Ray-trace the ball, with an anti-aliased edge.

        The edge must be exact, because the robot estimates the ball's distance from its size.
        """
        centre = self._to_camera(position)
        radius = mujoco_model.BALL_RADIUS
        distance = float(np.linalg.norm(centre))
        if distance <= radius or not self.in_view(position, radius):
            return
        bounds = self._project(centre + radius * (np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1))
        left, top = np.maximum(0, bounds.min(axis=0) - 1).astype(int)
        right, bottom = np.minimum(self.image.size, bounds.max(axis=0) + 2).astype(int)
        if right <= left or bottom <= top:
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
        channels = [_channel((0.8 + 0.2 * lit) * level) for level in scenery.BALL]
        self.image.paste(Image.merge("RGB", channels), (left, top), _channel(255 * cover))

    def _to_camera(self, points: Array) -> Array:
        return np.asarray((points - self.eye) @ self._rotation)

    def _project(self, points: Array) -> Array:
        depth = np.maximum(_NEAR_PLANE_M, points[..., 2:])
        return np.asarray(points[..., :2] * (self._focal_px / depth) + self._mid_px)


def _channel(levels: Array) -> Image.Image:
    return Image.fromarray(levels.astype(np.uint8))


def _clip_to_near_plane(corners: Array) -> Array:
    """The part of a polygon that is in front of the lens."""
    kept = []
    points = corners.tolist()
    for a, b in zip(points, points[1:] + points[:1], strict=True):
        if a[2] >= _NEAR_PLANE_M:
            kept.append(a)
        if (a[2] >= _NEAR_PLANE_M) != (b[2] >= _NEAR_PLANE_M):
            fraction = (_NEAR_PLANE_M - a[2]) / (b[2] - a[2])
            kept.append([start + fraction * (end - start) for start, end in zip(a, b, strict=True)])
    return np.array(kept).reshape(-1, 3)
