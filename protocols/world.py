"""The `world.*` methods, which read the simulator's ground truth and change its world.

Positions are in metres from the middle of the floor, with z up. A daemon's logic must not use this
ground truth, because a real robot does not have it.
"""

import math
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_serializer

from protocols.base_models import Empty, NoParams, Params, Quaternion, Result, Vector
from protocols.bus_faults import BusFault
from protocols.calibration import PoseName
from protocols.method import Effect, Method
from protocols.services import WORLD
from protocols.state import Frame

MAX_FLOOR_M = 20


def _check_radians(yaw: float) -> float:
    if abs(yaw) > 7:
        raise ValueError(f"write it in radians: {yaw:g} degrees is {math.radians(yaw):.3g}")
    return yaw


Yaw = Annotated[float, AfterValidator(_check_radians)]
Coordinate = Annotated[float, Field(ge=-MAX_FLOOR_M / 2, le=MAX_FLOOR_M / 2)]
Colour = tuple[int, int, int]
"""Red, green and blue, from 0 to 255."""
Speed = Annotated[float, Field(ge=-5, le=5)]


class DuckState(Result):
    position: Vector
    """The trunk's position. It is about 0.11 m up when standing and about 0.05 m when seated."""
    yaw: float
    upright: bool
    """Standing or sitting, rather than lying."""
    held: bool
    """Whether the simulator is holding the duck upright until its policy takes over."""
    torque: bool
    """Whether any servo is driving its joint."""


class BallState(Result):
    position: Vector
    quat: Quaternion = (1.0, 0.0, 0.0, 0.0)
    """How it has rolled, as w, x, y, z."""


class WorldState(Result):
    time: float
    """Simulated seconds, which pass more slowly than real ones on a busy host."""
    ducks: dict[str, DuckState]
    ball: BallState | None
    """The first of `balls`, or null if there is none."""
    balls: tuple[BallState, ...] = ()


class DuckPose(Result):
    """A duck's poses in the world's frame. Each sensor looks along its own +z, with +x right."""

    trunk: Frame
    joints: tuple[float, ...]
    camera: Frame
    tof: Frame


class Scene(Result):
    """The current pose of everything that moves. `world.geometry` has what does not change."""

    time: float
    ducks: dict[str, DuckPose]
    ball: BallState | None
    """The first of `balls`, or null if there is none."""
    balls: tuple[BallState, ...] = ()


class Box(Result):
    """A wall or a piece of furniture. It is fixed in place."""

    centre: Vector
    size: Vector
    """Its whole length along its own x, y and z."""
    yaw: float
    colour: Colour


class Ball(Result):
    radius: float
    colour: Colour


class Geometry(Result):
    """The shapes in the world. They stay the same while the simulator runs."""

    floor_size: tuple[float, float]
    """The floor's whole length along x and y. Its middle is the origin."""
    outer_walls: tuple[Box, ...]
    """The four walls around the floor, at +x, +y, -x and -y."""
    walls: tuple[Box, ...]
    boxes: tuple[Box, ...]
    balls: tuple[Ball, ...]
    """In the same order as `balls` in `world.state` and `world.scene`."""


class Which(Params):
    duck: Annotated[str, Field(max_length=64)] = "duck-1"


class Spot(Params):
    x: Coordinate
    y: Coordinate


class Placement(Which, Spot):
    yaw: Yaw = 0.0
    """In radians, from -7 to 7."""


class HeldPose(Which):
    pose: PoseName


class BallPlacement(Spot):
    ball: Annotated[int, Field(ge=1)] = 1
    """Which ball, counted from 1."""


class Shove(Which):
    """A velocity to add to the trunk's, in the world's frame. 1.5 m/s topples a duck."""

    vx: Speed = 0.0
    vy: Speed = 0.0


class Unplugged(Params):
    """The serial device vanishes. The servos carry on with their last goals."""

    kind: Literal["unplugged"] = "unplugged"


Fault = Annotated[BusFault | Unplugged, Field(discriminator="kind")]


class Injection(Which):
    fault: Fault

    @field_serializer("fault")
    def _with_every_member(self, fault: Params) -> dict[str, object]:
        """Params are sent without the members that were left at their defaults, such as `kind`."""
        return fault.model_dump()


class BusTimeout(Params):
    seconds: Annotated[float, Field(ge=0.02, le=3600)]


class Noise(Which):
    duration_s: Annotated[float, Field(ge=0)]
    peak: Annotated[float, Field(ge=0, le=1)]


class PlayedSound(Result):
    duck: str
    time: float
    duration_s: float
    peak: float
    """The peak amplitude, as a fraction of full scale."""


class Sounds(Result):
    sounds: tuple[PlayedSound, ...]


_ACTS = Effect.ACTS

# fmt: off
STATE = Method("world.state", NoParams, WorldState, "Where every duck and ball really is.",
               service=WORLD, ours=True)
SCENE = Method("world.scene", NoParams, Scene, "Joints and sensor poses, to render a view from.",
               service=WORLD, ours=True)
GEOMETRY = Method("world.geometry", NoParams, Geometry,
                  "The floor, walls, boxes and balls' sizes, as the scene file gives them.",
                  service=WORLD, ours=True)
RESET = Method("world.reset", NoParams, Empty,
               "Stand every duck at its start, return the balls, end faults and forget sounds.",
               service=WORLD, effect=_ACTS, ours=True)
STAND_UP = Method("world.standUp", Which, Empty,
                  "Set a duck on its feet where it is, and hold it until its policy drives.",
                  service=WORLD, effect=_ACTS, ours=True)
PLACE_DUCK = Method("world.placeDuck", Placement, Empty, "As `world.standUp`, somewhere else.",
                    service=WORLD, effect=_ACTS, ours=True)
HOLD_POSE = Method("world.holdPose", HeldPose, Empty,
                   "Hold a limp duck in a calibration pose, until its torque comes on.",
                   service=WORLD, effect=_ACTS, ours=True)
RELEASE = Method("world.release", Which, Empty, "Release a held duck. `robotctl sim` calls it.",
                 service=WORLD, effect=_ACTS, ours=True)
PLACE_BALL = Method("world.placeBall", BallPlacement, Empty, "Put a ball at rest on the floor.",
                    service=WORLD, effect=_ACTS, ours=True)
SHOVE = Method("world.shove", Shove, Empty, "Push a duck.",
               service=WORLD, effect=_ACTS, ours=True)
INJECT = Method("world.inject", Injection, Empty, "Break something, or set the battery or heat.",
                service=WORLD, effect=_ACTS, ours=True)
CLEAR = Method("world.clear", Which, Empty, "End a duck's faults.",
               service=WORLD, effect=_ACTS, ours=True)
SET_PATIENCE = Method("world.setPatience", BusTimeout, Empty,
                      "Set how long the physics waits for a duck's bus traffic before it steps.",
                      service=WORLD, effect=_ACTS, ours=True)
KEEP_REAL_TIME = Method("world.keepRealTime", NoParams, Empty,
                        "From now on, wait for no duck, and give each byte its time on the bus.",
                        service=WORLD, effect=_ACTS, ours=True)
HEAR = Method("world.hear", Noise, Empty, "Record a sound. A duck's speaker calls it.",
              service=WORLD, effect=_ACTS, ours=True)
SOUNDS = Method("world.sounds", NoParams, Sounds, "The last 100 sounds, oldest first.",
                service=WORLD, ours=True)
# fmt: on

# Aliases that users' scripts may import.
Patience = BusTimeout
Heard = PlayedSound
