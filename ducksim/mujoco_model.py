"""Builds the MuJoCo model of a scene and the ducks in it. Lengths are in metres."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from actors.body import dimensions
from actors.body.joints import JOINTS
from actors.body.rotations import UP, about, add
from ducksim.scenes import ARENA
from protocols.base_models import Vector
from protocols.scene_file import MAX_DUCKS, SceneFile, outer_walls

STEP_S = 0.005

# The collision boxes of the trunk and the head, each as its centre and its half-size.
TRUNK_BOX = (-0.008, 0.0, 0.003), (0.04, 0.032, 0.035)
HEAD_BOX = (0.02, 0.0, 0.01), (0.055, 0.042, 0.025)

_SOLE_SIZE = (dimensions.SOLE_HALF_LENGTH, dimensions.SOLE_HALF_WIDTH, 0.004)
_SOLE_CENTRE = (dimensions.SOLE_AHEAD, 0.0, _SOLE_SIZE[2])
_CHAIN_END_BOXES = (
    (add(dimensions.LEFT_FOOT, _SOLE_CENTRE), _SOLE_SIZE),
    HEAD_BOX,
    (add(dimensions.RIGHT_FOOT, _SOLE_CENTRE), _SOLE_SIZE),
)
_OUTER_WALL_THICKNESS = 0.5
"""Far thicker than they are drawn, so that the hardest shove cannot push anything through."""
_TORQUE_RANGE_NM = (-0.96, 0.96)
_ALL_COLLISION_BITS = (1 << (MAX_DUCKS + 1)) - 1


def build(names: Sequence[str], scene: SceneFile = ARENA) -> str:
    """Returns the model as MJCF (MuJoCo's XML), with one duck for each of `names`.

    A duck's trunk is named `<name>`, and its links and servos are named `<name>/<joint>`.
    """
    root = Element("mujoco")
    _add(root, "compiler", angle="radian")
    _add(root, "option", timestep=STEP_S)
    world = _add(root, "worldbody")
    servos = _add(root, "actuator")
    _add_scene(world, scene)
    for number, name in enumerate(names):
        _add_duck(world, servos, name, collision_bit=2 << number)
    return tostring(root, encoding="unicode")


def _add_scene(world: Element, scene: SceneFile) -> None:
    _add(world, "geom", name="floor", type="plane", size=(0, 0, 0.1))
    geometry = scene.geometry()
    for box in (*outer_walls(scene.floor, _OUTER_WALL_THICKNESS), *geometry.walls, *geometry.boxes):
        half_size = tuple(length / 2 for length in box.size)
        _add(world, "geom", type="box", pos=box.centre, size=half_size, quat=about(UP, box.yaw))
    rolling = {"condim": 6, "priority": 1, "friction": (0.5, 0.002, 0.0015)}
    for number, ball in enumerate(scene.balls, 1):
        name = f"ball-{number}"
        body = _add(world, "body", name=name, pos=(*ball.position, ball.radius))
        _add(body, "freejoint", name=name)
        _add(body, "geom", name=name, type="sphere", size=ball.radius, mass=ball.mass_kg, **rolling)


def _add_duck(world: Element, servos: Element, name: str, collision_bit: int) -> None:
    def add_box(body: Element, box: tuple[Vector, Vector]) -> None:
        # The boxes only approximate a duck's shape and can overlap each other, so these masks
        # disable collisions between the boxes of the same duck.
        masks = {"contype": collision_bit, "conaffinity": _ALL_COLLISION_BITS ^ collision_bit}
        _add(body, "geom", type="box", pos=box[0], size=box[1], **masks)

    trunk = _add_body(world, name, (0.0, 0.0, 0.0), dimensions.TRUNK)
    _add(trunk, "freejoint", name=name)
    add_box(trunk, TRUNK_BOX)
    gearbox = {"damping": 0.053, "frictionloss": 0.0048, "armature": 0.0018}
    for chain, end_box in zip(dimensions.CHAINS, _CHAIN_END_BOXES, strict=True):
        body = trunk
        for link in chain:
            part = f"{name}/{link.name}"
            travel = JOINTS[link.joint].travel
            body = _add_body(body, part, link.offset, link.mass)
            _add(body, "joint", name=part, axis=link.axis, range=travel, **gearbox)
            _add(servos, "position", name=part, joint=part, forcerange=_TORQUE_RANGE_NM)
        add_box(body, end_box)


def _add_body(parent: Element, name: str, offset: Vector, mass: dimensions.Mass) -> Element:
    body = _add(parent, "body", name=name, pos=offset)
    _add(body, "inertial", pos=mass.centre, mass=mass.kg, diaginertia=mass.inertia)
    return body


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    def text(value: object) -> str:
        return " ".join(map(str, value)) if isinstance(value, tuple) else str(value)

    return SubElement(parent, tag, {key: text(value) for key, value in attributes.items()})
