"""Draws what a duck sees, far things first, with no GL. A duck does not see its own body."""

import math

import numpy as np
from PIL import Image, ImageDraw

from ducksim import mujoco_model
from ducksim.camera import scenery
from ducksim.camera.scenery import Array, Faces
from protocols.state import Frame
from protocols.world import Scene

_NEAR = 0.01
_DUCK_REACH = 0.25
_ROOM = scenery.room()


def render(scene: Scene, name: str, size: tuple[int, int], focal_px: float) -> Image.Image:
    view = _View(scene.ducks[name].camera, size, focal_px)
    view.draw(_ROOM)
    ducks = list(scene.ducks.items())
    things: list[tuple[Array, int | None]] = [(np.array(scene.ball.position), None)]
    things += [(np.array(d.trunk.pos), n) for n, (other, d) in enumerate(ducks) if other != name]
    for centre, number in sorted(things, key=lambda thing: -math.dist(thing[0][:2], view.eye[:2])):
        if number is None:
            view.draw_ball(centre)
        elif view.may_show(centre, _DUCK_REACH):
            view.draw(scenery.duck(ducks[number][1], number, view.eye))
    return view.image


class _View:
    def __init__(self, camera: Frame, size: tuple[int, int], focal_px: float) -> None:
        self.image = Image.new("RGB", size, scenery.SKY)
        self.eye, self._turn = np.array(camera.pos), scenery.matrix(camera.quat)
        self._focal_px, self._middle = focal_px, np.array(size) / 2
        self._pen = ImageDraw.Draw(self.image)
        x, y, f = size[0] / 2, size[1] / 2, focal_px
        sides = np.array(((f, 0, x), (-f, 0, x), (0, f, y), (0, -f, y), (0, 0, 1)))
        self._inward = (sides / np.linalg.norm(sides, axis=1, keepdims=True)).T

    def may_show(self, centre: Array, radius: float) -> bool:
        return bool((self._seen(centre) @ self._inward > -radius).all())

    def draw(self, faces: Faces) -> None:
        points = self._seen(faces.corners.reshape(-1, 3))
        shown = (points @ self._inward > 0).reshape(-1, 4, 5).any(axis=1).all(axis=1)
        corners = points.reshape(-1, 4, 3)[shown]
        outlines = self._project(corners).reshape(-1, 8).tolist()
        for index in np.flatnonzero((corners[..., 2] < _NEAR).any(axis=1)):
            outlines[index] = self._project(_ahead(corners[index])).ravel().tolist()
        for outline, colour in zip(outlines, faces.colours[shown].tolist(), strict=True):
            if outline:
                self._pen.polygon(outline, tuple(colour))

    def draw_ball(self, position: Array) -> None:
        """Ray by ray, with a soft edge: its size in the picture is how a duck judges distance."""
        centre, radius = self._seen(position), mujoco_model.BALL_RADIUS
        distance = float(np.linalg.norm(centre))
        if distance <= radius or not self.may_show(position, radius):
            return
        bounds = self._project(centre + radius * (np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1))
        left, top = np.maximum(0, bounds.min(axis=0) - 1).astype(int)
        right, bottom = np.minimum(self.image.size, bounds.max(axis=0) + 2).astype(int)
        if right <= left or bottom <= top:
            return
        x = ((np.arange(left, right) + 0.5 - self._middle[0]) / self._focal_px).astype(np.float32)
        y = ((np.arange(top, bottom) + 0.5 - self._middle[1]) / self._focal_px).astype(np.float32)
        length = np.sqrt(x**2 + (y**2 + 1)[:, None])

        def along(vector: Array) -> Array:
            a, b, c = vector.tolist()
            product: Array = (a * x + (b * y + c)[:, None]) / length
            return product

        nearest, light = along(centre), scenery.LIGHT @ self._turn
        miss = np.sqrt(np.maximum(0, distance**2 - nearest**2))
        cover = np.clip(0.5 + (radius - miss) * self._focal_px / distance, 0, 1) * (nearest > 0)
        depth = nearest - np.sqrt(np.maximum(0, radius**2 - miss**2))
        lit = np.clip((depth * along(light) - float(centre @ light)) / radius, -1, 1)
        planes = [_plane((0.8 + 0.2 * lit) * level) for level in scenery.BALL]
        self.image.paste(Image.merge("RGB", planes), (left, top), _plane(255 * cover))

    def _seen(self, points: Array) -> Array:
        seen: Array = (points - self.eye) @ self._turn
        return seen

    def _project(self, points: Array) -> Array:
        depth = np.maximum(_NEAR, points[..., 2:])
        pixels: Array = points[..., :2] * (self._focal_px / depth) + self._middle
        return pixels


def _plane(levels: Array) -> Image.Image:
    return Image.fromarray(levels.astype(np.uint8))


def _ahead(corners: Array) -> Array:
    """The part of a polygon that is in front of the lens."""
    kept, points = [], corners.tolist()
    for a, b in zip(points, points[1:] + points[:1], strict=True):
        if a[2] >= _NEAR:
            kept.append(a)
        if (a[2] >= _NEAR) != (b[2] >= _NEAR):
            share = (_NEAR - a[2]) / (b[2] - a[2])
            kept.append([start + share * (end - start) for start, end in zip(a, b, strict=True)])
    return np.array(kept).reshape(-1, 3)
