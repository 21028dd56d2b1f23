"""The simulated depth sensor: it casts one ray per zone at the arena, the ball and other ducks.

Creating `dev/tof.absent` in a duck's folder removes the sensor. `dev/tof.stale` stops its frames.
"""

import asyncio
import math
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from actors.body.depth_zone_directions import BEAMS
from actors.body.kinematics import Transform
from actors.body.rotations import rotate, subtract
from actors.sensors.depth.backend import Reading, Sensor, SensorError
from actors.sensors.depth.settings import SensorSettings
from ducklib.asyncio_client import AsyncioClient, UnixEndpoint
from ducksim import mujoco_model
from protocols import tof, world
from protocols.base_models import NoParams, Vector
from protocols.errors import RpcError
from protocols.services import WORLD, Layout

Sphere = tuple[Vector, float]

_BODY_RADIUS = 0.05
_HEAD_FROM_CAMERA = (0.0, 0.005, -0.05)


def fault_file(layout: Layout, fault: str) -> Path:
    return layout.resolve(f"/dev/tof.{fault}")


class SimulatedSensor(Sensor):
    def __init__(self, settings: SensorSettings, layout: Layout) -> None:
        super().__init__(settings, layout)
        self._world = AsyncioClient(UnixEndpoint(Layout(layout.root.parent).socket(WORLD)))
        self._absent = fault_file(layout, "absent")
        self._stale = fault_file(layout, "stale")
        self._due_at = 0.0

    def find(self) -> str:
        if self._absent.exists():
            raise SensorError(f"no depth sensor: remove {self._absent} to fit one")
        return "simulated VL53L8CX"

    async def read(self) -> Reading:
        self._due_at = max(self._due_at + 1 / tof.HZ, time.monotonic())
        await asyncio.sleep(self._due_at - time.monotonic())
        while self._stale.exists():
            await asyncio.sleep(1 / tof.HZ)
        self.find()
        replies = asyncio.Queue[world.Scene | RpcError]()
        self._world.call(world.SCENE, NoParams(), replies.put_nowait)
        scene = await replies.get()
        if isinstance(scene, RpcError):
            raise SensorError(str(scene))
        return _measure_scene(scene, self.layout.root.name)

    def close(self) -> None:
        self._world.close()


def _measure_scene(scene: world.Scene, duck: str) -> Reading:
    """Each other duck is modelled as two spheres, its trunk and its head."""
    spheres = [(scene.ball.position, mujoco_model.BALL_RADIUS)]
    for name, other in scene.ducks.items():
        if name != duck:
            head = Transform(other.camera.pos, other.camera.quat).outward(_HEAD_FROM_CAMERA)
            spheres += [(other.trunk.pos, _BODY_RADIUS), (head, _BODY_RADIUS)]
    sensor = scene.ducks[duck].tof
    return measure(Transform(sensor.pos, sensor.quat), spheres)


def measure(sensor: Transform, spheres: Iterable[Sphere] = ()) -> Reading:
    near = [(subtract(centre, sensor.pos), radius) for centre, radius in spheres]
    ranges_mm = [1000 * _cast(sensor.pos, rotate(sensor.quat, beam), near) for beam in BEAMS]
    return Reading(
        tuple(round(mm) if mm <= tof.RANGE_MM else 0 for mm in ranges_mm),
        tuple(tof.VALID if mm <= tof.RANGE_MM else tof.EMPTY for mm in ranges_mm),
    )


def _cast(origin: Vector, ray: Vector, spheres: Sequence[Sphere]) -> float:
    """The distance to the first thing hit. The spheres' centres are relative to `origin`."""
    nearest = -origin[2] / ray[2] if ray[2] < 0 else math.inf
    for axis in (0, 1):
        if ray[axis]:
            wall = math.copysign(mujoco_model.ARENA_HALF_WIDTH, ray[axis])
            distance = (wall - origin[axis]) / ray[axis]
            if origin[2] + distance * ray[2] <= mujoco_model.WALL_HEIGHT:
                nearest = min(nearest, distance)
    for (x, y, z), radius in spheres:
        along = x * ray[0] + y * ray[1] + z * ray[2]
        half_chord_squared = radius**2 - (x * x + y * y + z * z - along**2)
        if along > 0 and half_chord_squared >= 0:
            nearest = min(nearest, along - math.sqrt(half_chord_squared))
    return max(0.0, nearest)
