"""What every view has: light, a floor, a camera that follows a duck, and a panel of text."""

import html
import math
import time
from collections.abc import Iterable, Iterator

import numpy as np
import viser

from ducklib.safe_text import safe
from protocols.base_models import Vector
from robotctl.view import shapes

WORLD = "/world"
"""The scene path under which positions are those of the world."""
FRAME_S = 1 / 30
CLOSE_UP: Vector = (0.56, -0.62, 0.36)
LOOK_AT: Vector = (0.0, 0.0, 0.12)

_SKY = (236, 245, 250)
_TILE_COLOURS = (134, 198, 236), (150, 210, 245)
_TILE_M = 0.25
_FLOOR_M = 100
_IDLE_POLL_S = 0.25
_FOLLOW_BLEND = 0.15


class Stage:
    def __init__(self, server: viser.ViserServer, title: str) -> None:
        """`title` is not escaped, so it must not be a user's text."""
        self.server = server
        self.scene = server.scene
        self.gui = server.gui
        self.gui.configure_theme(
            control_width="large",
            show_logo=False,
            show_share_button=False,
            brand_color=(215, 85, 0),
        )
        self.gui.set_panel_label(title)
        server.initial_camera.position = CLOSE_UP
        server.initial_camera.look_at = LOOK_AT
        server.initial_camera.fov = math.radians(36)
        server.initial_camera.far = 100
        self._status = self.gui.add_html("")
        self._world = self.scene.add_frame(WORLD, show_axes=False)
        self._add_light_and_floor()

    def _add_light_and_floor(self) -> None:
        scene = self.scene
        scene.set_background_image(np.full((2, 2, 3), _SKY, np.uint8), format="png")
        scene.configure_default_lights(enabled=False)
        scene.configure_environment_map(None)
        scene.configure_fog(4, 45, color=_SKY)
        scene.add_light_directional("/sun", intensity=1.5, cast_shadow=True, position=(1, -1, 4))
        scene.add_light_directional("/fill", color=(255, 244, 230), position=(3, -2, 0.6))
        scene.add_light_directional("/rim", intensity=0.8, position=(-3, 2, 1))
        scene.add_light_hemisphere(
            "/sky", ground_color=(225, 200, 180), intensity=1.7, position=(0, 0, 1)
        )
        tiles = np.array((_TILE_COLOURS, _TILE_COLOURS[::-1]), np.uint8)
        picture = tiles.repeat(128, axis=0).repeat(128, axis=1)
        floor = shapes.picture_to_glb(picture, _FLOOR_M, repeats=round(_FLOOR_M / _TILE_M / 2))
        scene.add_glb(f"{WORLD}/floor", floor, cast_shadow=False, receive_shadow=0.16)

    @property
    def watched(self) -> bool:
        return bool(self.server.get_clients())

    def wait_for_browser(self) -> None:
        while not self.watched:
            time.sleep(_IDLE_POLL_S)

    def frames(self) -> Iterator[float]:
        """Yield the seconds since the last frame, for as long as a browser is connected."""
        last = time.monotonic()
        while self.watched:
            time.sleep(max(0.0, last + FRAME_S - time.monotonic()))
            now = time.monotonic()
            yield now - last
            last = now

    @property
    def centre(self) -> Vector:
        """The point of the world's floor that is at the scene's origin."""
        x, y, z = -self._world.position
        return x, y, z

    def follow(self, point: Vector, blend: float = _FOLLOW_BLEND) -> None:
        """Move the scene's origin part of the way to the floor below `point`.

        The world moves and the cameras do not, so that following never fights a user's mouse.
        """
        step = blend * np.subtract((*point[:2], 0.0), self.centre)
        if np.abs(step).max() > 1e-5:
            self._world.position = self._world.position - step

    def set_status(self, *lines: str) -> None:
        self._status.content = paragraphs(lines)


def paragraphs(lines: Iterable[str]) -> str:
    """HTML that shows each line as plain text."""
    style = "margin: 0.4em 0.9em; font-size: 0.85em; overflow-wrap: anywhere"
    return "".join(f'<p style="{style}">{html.escape(safe(line))}</p>' for line in lines)


class ContactShadow:
    """A soft dark patch on the floor. viser casts no shadow from anything within 2 cm of it."""

    def __init__(self, scene: viser.SceneApi, path: str, radius_m: float) -> None:
        across = np.linspace(-1, 1, 64)
        picture = np.zeros((64, 64, 4), np.uint8)
        picture[..., 3] = 60 * np.maximum(0, 1 - across**2 - across[:, None] ** 2) ** 2
        patch = shapes.picture_to_glb(picture, 2 * radius_m)
        self._patch = scene.add_glb(path, patch, cast_shadow=False, receive_shadow=False)

    def move_under(self, point: Vector) -> None:
        self._patch.position = (point[0], point[1], 0.001)
