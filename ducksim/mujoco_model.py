"""Builds the MuJoCo model of a scene and the ducks in it. Lengths are in metres."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from actors.body import dimensions
from actors.body.joints import JOINTS
from actors.body.rotations import UP, about, add
from ducksim import servo
from ducksim.scenes import ARENA
from protocols.base_models import Vector
from protocols.scene_file import MAX_DUCKS, Ball, SceneFile, outer_walls

# The collision boxes of the trunk and the head, each as its centre and its half-size.
TRUNK_BOX = (-0.008, 0.0, 0.003), (0.04, 0.032, 0.035)
HEAD_BOX = (0.02, 0.0, 0.01), (0.055, 0.042, 0.025)

SOLE_HALF_HEIGHT = 0.004

_KNEE_RADIUS = 0.012
"""About half of a servo's width. A seated duck rests on its knees and feet."""
_SOLE_SIZE = (dimensions.SOLE_HALF_LENGTH, dimensions.SOLE_HALF_WIDTH, SOLE_HALF_HEIGHT)
_SOLE_CENTRE = (dimensions.SOLE_AHEAD, 0.0, _SOLE_SIZE[2])
_CHAIN_END_BOXES = (
    (add(dimensions.LEFT_FOOT, _SOLE_CENTRE), _SOLE_SIZE),
    HEAD_BOX,
    (add(dimensions.RIGHT_FOOT, _SOLE_CENTRE), _SOLE_SIZE),
)
_OUTER_WALL_THICKNESS = 0.5
"""Far thicker than they are drawn, so that the hardest shove cannot push anything through."""
_GEARBOX = {
    "armature": servo.ARMATURE_KG_M2,
    "damping": servo.VISCOUS_NM_S,
    "frictionloss": servo.DRY_FRICTION_NM,
    # With MuJoCo's default, a joint creeps under a load that its friction should hold.
    "solreffriction": (0.01, 1),
    "solimpfriction": (0.99, 0.9999, 0.001),
}
_BACKLASH = {
    "range": (-servo.BACKLASH_RAD / 2, servo.BACKLASH_RAD / 2),
    "solreflimit": (0.01, 1),
    "solimplimit": (0.99, 0.999, 0.0001),
    # Without these two, a light link rattles between the limits at a 5 ms step.
    "armature": 0.0002,
    "damping": 0.002,
}
_ALL_COLLISION_BITS = (1 << (MAX_DUCKS + 1)) - 1


def build(names: Sequence[str], scene: SceneFile = ARENA) -> str:
    """Returns the model as MJCF (MuJoCo's XML), with one duck for each of `names`.

    A duck's trunk is named `<name>`, and its links are named `<name>/<joint>`.
    """
    root, world = new_model()
    _add_scene(world, scene)
    for number, name in enumerate(names):
        _add_duck(root, world, name, collision_bit=2 << number)
    return tostring(root, encoding="unicode")


def build_lone_duck(with_ball: bool = False) -> str:
    """Returns the model of one duck, named `duck`, on a floor without end."""
    root, world = new_model()
    _add(root, "size", memory="400K")
    _add(world, "geom", name="floor", type="plane", size=(0, 0, 0.1))
    _add_duck(root, world, "duck", collision_bit=2)
    if with_ball:
        _add_ball(world, "ball", ARENA.balls[0])
    return tostring(root, encoding="unicode")


def joint_names(duck: str) -> list[str]:
    return [f"{duck}/{link.name}" for link in dimensions.LINKS]


def new_model() -> tuple[Element, Element]:
    """The root and the world body of an empty model."""
    root = Element("mujoco")
    _add(root, "compiler", angle="radian")
    _add(_add(root, "option", timestep=servo.STEP_S), "flag", eulerdamp="disable")
    return root, _add(root, "worldbody")


def _add_scene(world: Element, scene: SceneFile) -> None:
    _add(world, "geom", name="floor", type="plane", size=(0, 0, 0.1))
    geometry = scene.geometry()
    for box in (*outer_walls(scene.floor, _OUTER_WALL_THICKNESS), *geometry.walls, *geometry.boxes):
        half_size = tuple(length / 2 for length in box.size)
        _add(world, "geom", type="box", pos=box.centre, size=half_size, quat=about(UP, box.yaw))
    for number, ball in enumerate(scene.balls, 1):
        _add_ball(world, f"ball-{number}", ball)


def _add_ball(world: Element, name: str, ball: Ball) -> None:
    body = _add(world, "body", name=name, pos=(*ball.position, ball.radius))
    _add(body, "freejoint", name=name)
    rolling = {"condim": 6, "priority": 1, "friction": (0.5, 0.002, 0.0015)}
    _add(body, "geom", name=name, type="sphere", size=ball.radius, mass=ball.mass_kg, **rolling)


def _add_duck(root: Element, world: Element, name: str, collision_bit: int) -> None:
    # The shapes only approximate a duck and can overlap each other, so these masks disable
    # collisions between the shapes of the same duck.
    masks = {"contype": collision_bit, "conaffinity": _ALL_COLLISION_BITS ^ collision_bit}

    def add_box(body: Element, box: tuple[Vector, Vector]) -> None:
        _add(body, "geom", type="box", pos=box[0], size=box[1], **masks)

    trunk = _add_body(world, name, (0.0, 0.0, 0.0), dimensions.TRUNK)
    _add(trunk, "freejoint", name=name)
    add_box(trunk, TRUNK_BOX)
    for chain, end_box in zip(dimensions.CHAINS, _CHAIN_END_BOXES, strict=True):
        body = trunk
        for link in chain:
            part = f"{name}/{link.name}"
            body = _add_body(body, part, link.offset, link.mass)
            add_servo(root, body, part, link.axis, JOINTS[link.joint].travel)
            if link.name.endswith("knee"):
                _add(body, "geom", type="sphere", size=_KNEE_RADIUS, **masks)
        add_box(body, end_box)


def add_servo(
    root: Element, body: Element, name: str, axis: Vector, travel: tuple[float, float]
) -> None:
    """Add what `servo.Hinges` needs."""
    _add(body, "joint", name=name, axis=axis, range=travel, **_GEARBOX)
    _add(body, "joint", name=f"{name}/backlash", axis=axis, **_BACKLASH)
    _add(_add(root, "sensor"), "jointlimitfrc", name=name, joint=f"{name}/backlash")


def _add_body(parent: Element, name: str, offset: Vector, mass: dimensions.Mass) -> Element:
    body = _add(parent, "body", name=name, pos=offset)
    _add(body, "inertial", pos=mass.centre, mass=mass.kg, diaginertia=mass.inertia)
    return body


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    def text(value: object) -> str:
        return " ".join(map(str, value)) if isinstance(value, tuple) else str(value)

    return SubElement(parent, tag, {key: text(value) for key, value in attributes.items()})
