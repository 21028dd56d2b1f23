"""A scene file: the TOML that says what is in the simulator's world, and where everything starts.

Lengths are in metres and angles in radians. Positions are measured from the middle of the floor.
"""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from protocols import world
from protocols.base_models import Section
from protocols.world import MAX_FLOOR_M, Coordinate, Yaw

MAX_WALLS = 64
MAX_BOXES = 128
MAX_BALLS = 16
MAX_DUCKS = 10

DUCK_RADIUS_M = 0.1
DUCK_HEIGHT_M = 0.29
"""A standing duck fits in an upright cylinder of this radius and height."""

EDGE_MARGIN_M = 0.1
_ROUNDING_M = 1e-9
_WALL_THICKNESS_M = 0.08
_OUTER_WALL_COLOURS = (110, 160, 205), (125, 185, 150), (170, 150, 205), (105, 180, 190)


def _check_colour(text: str) -> str:
    if not re.fullmatch("#[0-9a-fA-F]{6}", text):
        raise ValueError('write a colour as "#rrggbb", such as "#6ea0cd"')
    return text


HexColour = Annotated[str, AfterValidator(_check_colour)]
Length = Annotated[float, Field(ge=0.005, le=MAX_FLOOR_M)]
FloorLength = Annotated[float, Field(ge=0.5, le=MAX_FLOOR_M)]
Position = tuple[Coordinate, Coordinate]


class Floor(Section):
    size: tuple[FloorLength, FloorLength] = (4.0, 4.0)
    wall_height: Length = 0.4
    """Of the four walls around the floor, and of any other wall that gives no height."""


class Battery(Section):
    volts: Annotated[float, Field(ge=1, le=20)] = 7.4
    """Each duck's battery at the start."""
    drains: bool = False


class Wall(Section):
    start: Position
    end: Position
    height: Length | None = None
    thickness: Annotated[float, Field(ge=0.02, le=1)] = _WALL_THICKNESS_M
    colour: HexColour = "#b9cde6"

    @model_validator(mode="after")
    def _has_length(self) -> Self:
        if math.dist(self.start, self.end) < 0.005:
            raise ValueError("its start and its end are the same point")
        return self


class Box(Section):
    position: Position
    size: tuple[Length, Length, Length]
    yaw: Yaw = 0.0
    elevation: Annotated[float, Field(ge=0, le=MAX_FLOOR_M)] = 0.0
    """From the floor to its underside, as for a table's top."""
    colour: HexColour = "#8c96aa"


class Ball(Section):
    position: Position
    radius: Annotated[float, Field(ge=0.01, le=0.25)] = 0.035
    mass_kg: Annotated[float, Field(ge=0.001, le=10)] = 0.015
    colour: HexColour = "#ff6a00"


class DuckStart(Section):
    position: Position
    yaw: Yaw = 0.0


class _Cylinder(NamedTuple):
    """The room that a duck or a ball needs at its start."""

    key: str
    position: Position
    radius_m: float
    height_m: float


class SceneFile(Section):
    format_version: Literal[1]
    """Required, so that an empty file is an error and not an empty room."""
    floor: Floor = Floor()
    battery: Battery = Battery()
    walls: Annotated[tuple[Wall, ...], Field(max_length=MAX_WALLS)] = ()
    boxes: Annotated[tuple[Box, ...], Field(max_length=MAX_BOXES)] = ()
    balls: Annotated[tuple[Ball, ...], Field(max_length=MAX_BALLS)] = ()
    ducks: Annotated[tuple[DuckStart, ...], Field(max_length=MAX_DUCKS)] = (
        DuckStart(position=(0.0, 0.0)),
    )

    def geometry(self) -> world.Geometry:
        walls = [_wall_box(wall, self.floor) for wall in self.walls]
        balls = [world.Ball(radius=ball.radius, colour=_rgb(ball.colour)) for ball in self.balls]
        return world.Geometry(
            floor_size=self.floor.size,
            outer_walls=outer_walls(self.floor),
            walls=tuple(walls),
            boxes=tuple(map(_box, self.boxes)),
            balls=tuple(balls),
        )

    @model_validator(mode="after")
    def _everything_fits(self) -> Self:
        for key, point in self._fixed_points():
            if cause := _off_floor(self.floor.size, point, margin_m=0):
                raise ValueError(f"{key}: {cause}")
        geometry = self.geometry()
        bodies = list(self._moving_bodies())
        for body in bodies:
            if cause := obstruction(geometry, *body.position, body.radius_m, body.height_m):
                raise ValueError(f"{body.key} cannot start there: {cause}")
        for a, b in itertools.combinations(bodies, 2):
            gap_m = a.radius_m + b.radius_m
            if math.dist(a.position, b.position) < gap_m - _ROUNDING_M:
                advice = f"start them at least {gap_m:g} m apart"
                raise ValueError(f"{a.key} and {b.key} overlap: {advice}")
        return self

    def _fixed_points(self) -> Iterator[tuple[str, Position]]:
        for index, wall in enumerate(self.walls):
            yield f"walls.{index}.start", wall.start
            yield f"walls.{index}.end", wall.end
        for index, box in enumerate(self.boxes):
            yield f"boxes.{index}.position", box.position

    def _moving_bodies(self) -> Iterator[_Cylinder]:
        for index, duck in enumerate(self.ducks):
            yield _Cylinder(f"ducks.{index}", duck.position, DUCK_RADIUS_M, DUCK_HEIGHT_M)
        for index, ball in enumerate(self.balls):
            yield _Cylinder(f"balls.{index}", ball.position, ball.radius, 2 * ball.radius)


def obstruction(
    geometry: world.Geometry,
    x: float,
    y: float,
    radius_m: float = DUCK_RADIUS_M,
    height_m: float = DUCK_HEIGHT_M,
) -> str | None:
    """Why a body of this size cannot be put on the floor at (x, y), or None if it can."""
    if cause := _off_floor(geometry.floor_size, (x, y), max(EDGE_MARGIN_M, radius_m)):
        return cause
    for kind, boxes in (("wall", geometry.walls), ("box", geometry.boxes)):
        for box in boxes:
            underside = box.centre[2] - box.size[2] / 2
            if underside < height_m and _distance_m(box, x, y) < radius_m - _ROUNDING_M:
                obstacle = f"the {kind} centred on ({box.centre[0]:g}, {box.centre[1]:g})"
                return f"({x:g}, {y:g}) is inside {obstacle}, or within {radius_m:g} m of it"
    return None


def outer_walls(floor: Floor, thickness_m: float = _WALL_THICKNESS_M) -> tuple[world.Box, ...]:
    """The walls at +x, +y, -x and -y. Their inner faces are on the floor's edges."""
    x, y = (length / 2 + thickness_m / 2 for length in floor.size)
    height = floor.wall_height
    along_x = (floor.size[0] + 2 * thickness_m, thickness_m, height)
    along_y = (thickness_m, floor.size[1] + 2 * thickness_m, height)
    sides = ((x, 0, along_y), (0, y, along_x), (-x, 0, along_y), (0, -y, along_x))
    return tuple(
        world.Box(centre=(x, y, height / 2), size=size, yaw=0, colour=colour)
        for (x, y, size), colour in zip(sides, _OUTER_WALL_COLOURS, strict=True)
    )


def _off_floor(size: tuple[float, float], point: Position, margin_m: float) -> str | None:
    for axis, value, length in zip("xy", point, size, strict=True):
        if abs(value) > (limit := length / 2 - margin_m) + _ROUNDING_M:
            return f"{axis}: must be between {-limit:g} and {limit:g} on this floor"
    return None


def _distance_m(box: world.Box, x: float, y: float) -> float:
    """From a point to a box, as seen from above."""
    x, y = x - box.centre[0], y - box.centre[1]
    cos, sin = math.cos(box.yaw), math.sin(box.yaw)
    along = abs(x * cos + y * sin) - box.size[0] / 2
    across = abs(y * cos - x * sin) - box.size[1] / 2
    return math.hypot(max(0, along), max(0, across))


def _wall_box(wall: Wall, floor: Floor) -> world.Box:
    (x0, y0), (x1, y1) = wall.start, wall.end
    height = wall.height or floor.wall_height
    return world.Box(
        centre=((x0 + x1) / 2, (y0 + y1) / 2, height / 2),
        size=(math.dist(wall.start, wall.end), wall.thickness, height),
        yaw=math.atan2(y1 - y0, x1 - x0),
        colour=_rgb(wall.colour),
    )


def _box(box: Box) -> world.Box:
    centre = (*box.position, box.elevation + box.size[2] / 2)
    return world.Box(centre=centre, size=box.size, yaw=box.yaw, colour=_rgb(box.colour))


def _rgb(colour: str) -> world.Colour:
    red, green, blue = bytes.fromhex(colour.removeprefix("#"))
    return red, green, blue
