"""Draws the simulator's whole world, with controls that act on it."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import viser

from actors.body.kinematics import Transform
from actors.body.rotations import UP, about, add, yaw_of
from ducklib.blocking_client import BlockingClient
from protocols import world
from protocols.base_models import Params, Vector
from protocols.errors import RpcError, UnreachableError
from protocols.method import AnyMethod
from protocols.scene_file import EDGE_MARGIN_M
from protocols.state import Frame
from robotctl.view import shapes
from robotctl.view.duck import Duck
from robotctl.view.stage import CLOSE_UP, LOOK_AT, WORLD, ContactShadow, Stage, paragraphs

_SHOVE_HEADINGS = {"Forward": 0.0, "Back": math.pi, "Left": math.pi / 2, "Right": -math.pi / 2}
_LABEL_OFFSET: Vector = (0.0, 0.0, 0.2)
_OVERVIEW: Vector = (0.25, -1.35, 1.25)
"""The camera's position, in lengths of the floor."""
_BALL_AHEAD_M = 0.25
_HINT = "Drag a ball to move it. Drag anywhere else to look around, and scroll to zoom."


class WorldView:
    """The controls only queue their calls, so that one thread uses the connection."""

    def __init__(
        self, stage: Stage, geometry: world.Geometry, scene: world.Scene, first_duck: str
    ) -> None:
        self._geometry = geometry
        self._stage = stage
        self._scene = scene
        self._calls = deque[tuple[AnyMethod, Params | None]]()
        self._overview = False
        names = list(scene.ducks)
        self._ducks = {
            name: Duck(stage.scene, f"{WORLD}/duck_{index}", index)
            for index, name in enumerate(names)
        }
        self._labels = {
            name: stage.scene.add_label(f"{WORLD}/name_{index}", name, anchor="bottom-center")
            for index, name in enumerate(names)
            if len(names) > 1
        }
        self._balls = [self._add_ball(index, ball) for index, ball in enumerate(geometry.balls)]
        self._add_boxes()
        self._add_controls(names, first_duck if first_duck in names else names[0])
        stage.follow(self._trunk.pos, blend=1)

    def show(self, connection: BlockingClient) -> None:
        for _ in self._stage.frames():
            while self._calls:
                self._send(connection, *self._calls.popleft())
            self._scene = connection.call(world.SCENE)
            with self._stage.server.atomic():
                self._draw()

    def forget_clicks(self) -> None:
        """A click that was made while the connection was lost must not act later."""
        self._calls.clear()

    def _send(self, connection: BlockingClient, method: AnyMethod, params: Params | None) -> None:
        try:
            connection.call(method, params)
            self._refusal.content = ""
        except UnreachableError:
            raise
        except RpcError as error:
            self._refusal.content = paragraphs([error.message])

    def _draw(self) -> None:
        for name, pose in self._scene.ducks.items():
            self._ducks[name].pose(Transform(pose.trunk.pos, pose.trunk.quat), pose.joints)
            if label := self._labels.get(name):
                label.position = add(pose.trunk.pos, _LABEL_OFFSET)
        for (model, shadow), ball in zip(self._balls, self._scene.balls, strict=True):
            model.position = ball.position
            model.wxyz = ball.quat
            shadow.move_under(ball.position)
        self._stage.follow((0.0, 0.0, 0.0) if self._overview else self._trunk.pos)
        self._stage.set_status(_HINT)

    @property
    def _trunk(self) -> Frame:
        return self._scene.ducks[self._chosen.value].trunk

    def _add_boxes(self) -> None:
        geometry = self._geometry
        walls = (*geometry.outer_walls, *geometry.walls)
        for index, box in enumerate((*walls, *geometry.boxes)):
            is_wall = index < len(walls)
            self._stage.scene.add_box(
                f"{WORLD}/box_{index}",
                box.colour,
                box.size,
                position=box.centre,
                wxyz=about(UP, box.yaw),
                opacity=0.7 if is_wall else None,  # A wall may be between the camera and a duck.
                cast_shadow=not is_wall,
                receive_shadow=False,
            )

    def _add_ball(self, index: int, ball: world.Ball) -> tuple[viser.GlbHandle, ContactShadow]:
        model, shadow = add_ball(self._stage.scene, f"{WORLD}/ball_{index}", ball)

        @model.on_drag
        async def drag(event: viser.SceneNodeDragEvent[Any]) -> None:
            # The pointer is on a plane that faces the camera. Follow its ray to the ball's height.
            eye = event.client.camera.position
            ray = np.subtract(event.end_position, eye)
            if ray[2] < 0 < eye[2] - ball.radius:
                x, y, _ = eye + ray * (ball.radius - eye[2]) / ray[2] + self._stage.centre
                self._place_ball(index, x, y)

        return model, shadow

    def _place_ball(self, index: int, x: float, y: float) -> None:
        margin_m = max(EDGE_MARGIN_M, self._geometry.balls[index].radius)
        limits = np.array(self._geometry.floor_size) / 2 - margin_m
        x, y = np.clip((x, y), -limits, limits).tolist()
        self._calls.append((world.PLACE_BALL, world.BallPlacement(ball=index + 1, x=x, y=y)))

    def _add_controls(self, names: list[str], first_duck: str) -> None:
        gui = self._stage.gui

        def button(label: str, action: Callable[[], None], *, visible: bool = True) -> None:
            gui.add_button(label, visible=visible).on_click(lambda _: action())

        self._chosen = gui.add_dropdown(
            "Duck", names, initial_value=first_duck, visible=len(names) > 1
        )
        camera = gui.add_button_group("Show", ("The duck", "The world"))
        camera.on_click(lambda _: self._aim_cameras(overview=camera.value == "The world"))
        shove = gui.add_button_group("Shove", list(_SHOVE_HEADINGS))
        speed = gui.add_slider("Shove, m/s", 0.1, 2.0, 0.1, 0.4)
        shove.on_click(lambda _: self._shove(_SHOVE_HEADINGS[shove.value], speed.value))
        button("Bring the ball", self._bring_ball, visible=bool(self._balls))
        button("Stand it up", self._stand_up)
        button("Reset the world", partial(self._calls.append, (world.RESET, None)))
        self._refusal = gui.add_html("")

    def _aim_cameras(self, *, overview: bool) -> None:
        self._overview = overview
        size_m = max(self._geometry.floor_size)
        for client in self._stage.server.get_clients().values():
            with client.atomic():
                client.camera.position = np.multiply(_OVERVIEW, size_m) if overview else CLOSE_UP
                client.camera.look_at = LOOK_AT

    def _shove(self, heading: float, speed: float) -> None:
        heading += yaw_of(self._trunk.quat)
        vx, vy = speed * math.cos(heading), speed * math.sin(heading)
        self._calls.append((world.SHOVE, world.Shove(duck=self._chosen.value, vx=vx, vy=vy)))

    def _bring_ball(self) -> None:
        trunk = self._trunk
        level = Transform(trunk.pos, about(UP, yaw_of(trunk.quat)))
        x, y, _ = level.outward((_BALL_AHEAD_M, 0.0, 0.0))
        self._place_ball(0, x, y)

    def _stand_up(self) -> None:
        self._calls.append((world.STAND_UP, world.Which(duck=self._chosen.value)))


def add_ball(
    scene: viser.SceneApi, path: str, ball: world.Ball
) -> tuple[viser.GlbHandle, ContactShadow]:
    """A ball with a white stripe, which shows it rolling."""
    radius_mm = 1000 * ball.radius
    centre = (0.0, 0.0, 0.0)
    stripe_radii = (1.02 * radius_mm, 1.02 * radius_mm, 0.25 * radius_mm)
    solids = (
        shapes.Solid(shapes.Paint(ball.colour), centre, (radius_mm, radius_mm, radius_mm)),
        shapes.Solid(
            shapes.Paint((255, 255, 255)), centre, stripe_radii, (2, 8), turn=(-25, 20, 0)
        ),
    )
    model = scene.add_glb(path, shapes.to_glb(solids), receive_shadow=False)
    return model, ContactShadow(scene, f"{path}_shadow", 1.2 * ball.radius)
