"""The simulated depth sensor: it casts one ray per zone at the scene and the other ducks.

Creating `dev/tof.absent` in a duck's folder removes the sensor. `dev/tof.stale` stops its frames.
It does without numpy, which would add 10 MB to the memory that tofd is measured to use.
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
from ducklib.board_probe import fitted_board
from ducksim.awaited_call import result_of
from protocols import tof, world
from protocols.base_models import Vector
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
        self._geometry: world.Geometry | None = None

    def find(self) -> str:
        if self._absent.exists():
            raise SensorError(f"no depth sensor: remove {self._absent} to fit one")
        has_bus = any(self.layout.resolve(bus).exists() for bus in self.settings.buses)
        if fitted_board(self.layout) and not has_bus:
            raise SensorError(
                f"no depth sensor: there is no bus at {' or '.join(self.settings.buses)}"
            )
        return "simulated VL53L8CX"

    async def read(self) -> Reading:
        self._due_at = max(self._due_at + 1 / tof.HZ, time.monotonic())
        await asyncio.sleep(self._due_at - time.monotonic())
        while self._stale.exists():
            await asyncio.sleep(1 / tof.HZ)
        self.find()
        try:
            self._geometry = self._geometry or await result_of(self._world, world.GEOMETRY)
            scene = await result_of(self._world, world.SCENE)
        except RpcError as error:
            raise SensorError(str(error)) from None
        return _measure_scene(self._geometry, scene, self.layout.root.name)

    def close(self) -> None:
        self._world.close()


def _measure_scene(geometry: world.Geometry, scene: world.Scene, duck: str) -> Reading:
    """Each other duck is modelled as two spheres, its trunk and its head."""
    spheres = [
        (at.position, ball.radius) for at, ball in zip(scene.balls, geometry.balls, strict=True)
    ]
    for name, other in scene.ducks.items():
        if name != duck:
            head = Transform(other.camera.pos, other.camera.quat).outward(_HEAD_FROM_CAMERA)
            spheres += [(other.trunk.pos, _BODY_RADIUS), (head, _BODY_RADIUS)]
    sensor = scene.ducks[duck].tof
    return measure(geometry, Transform(sensor.pos, sensor.quat), spheres)


def measure(geometry: world.Geometry, sensor: Transform, spheres: Iterable[Sphere] = ()) -> Reading:
    rays = [rotate(sensor.quat, beam) for beam in BEAMS]
    boxes = (*geometry.outer_walls, *geometry.walls, *geometry.boxes)
    to_boxes = map(min, zip(*(_cast_at_box(sensor.pos, rays, box) for box in boxes), strict=True))
    near = [(subtract(centre, sensor.pos), radius) for centre, radius in spheres]
    ranges_mm = [
        1000 * min(to_box, _cast_at_floor_and_spheres(sensor.pos, ray, near))
        for ray, to_box in zip(rays, to_boxes, strict=True)
    ]
    return Reading(
        tuple(round(mm) if mm <= tof.RANGE_MM else 0 for mm in ranges_mm),
        tuple(tof.VALID if mm <= tof.RANGE_MM else tof.EMPTY for mm in ranges_mm),
    )


def _cast_at_box(origin: Vector, rays: Sequence[Vector], box: world.Box) -> list[float]:
    """Each ray's distance to the box, by the slab method. It is infinite for a miss."""
    cos, sin = math.cos(box.yaw), math.sin(box.yaw)

    def in_box_frame(vector: Vector) -> Vector:
        x, y, z = vector
        return x * cos + y * sin, y * cos - x * sin, z

    starts = in_box_frame(subtract(origin, box.centre))
    distances = []
    for ray in rays:
        enters, leaves = 0.0, math.inf
        for start, direction, size in zip(starts, in_box_frame(ray), box.size, strict=True):
            direction = direction or 1e-12
            middle = -start / direction
            half_chord = size / 2 / abs(direction)
            enters = max(enters, middle - half_chord)
            leaves = min(leaves, middle + half_chord)
            if enters > leaves:
                break
        distances.append(enters if enters <= leaves else math.inf)
    return distances


def _cast_at_floor_and_spheres(origin: Vector, ray: Vector, spheres: Sequence[Sphere]) -> float:
    """The distance to the first thing hit. The spheres' centres are relative to `origin`."""
    nearest = -origin[2] / ray[2] if ray[2] < 0 else math.inf
    for (x, y, z), radius in spheres:
        along = x * ray[0] + y * ray[1] + z * ray[2]
        half_chord_squared = radius**2 - (x * x + y * y + z * z - along**2)
        if along > 0 and half_chord_squared >= 0:
            nearest = min(nearest, along - math.sqrt(half_chord_squared))
    return max(0.0, nearest)
