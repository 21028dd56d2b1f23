"""A scene file is one source for the physics, the camera, the depth sensor and the start poses."""

import math
import re
import tomllib

import mujoco
import numpy as np
import pytest

from actors.body.depth_zone_directions import BEAMS
from actors.body.kinematics import Transform
from actors.body.rotations import rotate
from ducksim import depth, scenes
from ducksim.camera import scenery
from ducksim.camera.render import Renderer
from ducksim.physics import Physics
from ducksim.service_setup import Duck, provision
from ducksim.world.settings import WorldSettings
from ducksim.world.world import World
from protocols import world
from protocols.errors import RpcError
from protocols.file_parsing import DocumentError, parse_toml
from protocols.scene_file import MAX_BALLS, SceneFile, obstruction
from protocols.services import FLOCKD
from tests.support.camera_scenes import duck_at, find_ball, picture_of, scene_of
from tests.support.daemon import PROJECT

FLAT = scenes.load("flat")
POSES_IN_FLAT = [(-2, -0.3, 0.6), (-0.5, -0.85, 0), (0.8, -0.6, -0.6), (2.3, 0.5, 2.9)]
BALL = "[[balls]]\nposition = [1, 1]\n"


def parse(text):
    return parse_toml(SceneFile, f"format_version = 1\n{text}".encode(), "room.toml")


def cast(physics, origin, ray):
    """MuJoCo's own distance to the first wall, box or floor, and that geom's number."""
    geom = np.zeros(1, np.int32)
    distance = mujoco.mj_ray(
        physics.model, physics.data, np.array(origin), np.array(ray), None, True, -1, geom
    )
    return distance, int(geom[0])


@pytest.fixture(scope="module")
def empty_flat():
    physics = Physics((), FLAT.model_copy(update={"balls": ()}))
    physics.step()
    return physics


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BALL + 'color = "#ff0000"', "unknown key 'balls.0.color'.*'balls.colour'"),
        (BALL + 'colour = "red"', "#rrggbb"),
        (BALL + "colour = #ff0000", "colour in double quotes"),
        ("[[balls]]\nposition = (1, 1)", "square brackets"),
        ("[[balls]]\nposition = [1, .5]", "0 before the decimal point"),
        ("[floor]\nsize = 5", "floor.size: .* square brackets"),
        ("[balls]\nposition = [1, 1]", "double brackets"),
        ("[[balls]]\nposition = [nan, 1]", "balls.0.position.0: .* finite"),
        ("[[balls]]\nposition = [0.1, 0]", "ducks.0 and balls.0 overlap"),
        (BALL * (MAX_BALLS + 1), "balls: has 17 entries, and the limit is 16"),
        ("[[boxes]]\nposition = [0, 0]\nsize = [1, 1, 1]", "ducks.0 .* inside the box"),
        ("[[boxes]]\nposition = [1, 1]\nsize = [1, 1]", "boxes.0.size: needs more than 2"),
        ("[[walls]]\nstart = [1, 1]\nend = [1, 1]", "walls.0: .* same point"),
        ("[[walls]]\nstart = [1, 1]\nend = [1, 3]", "walls.0.end: y: .* -2 and 2"),
        ("[[ducks]]\nposition = [1.95, 0]", "ducks.0 .* -1.9 and 1.9"),
        ("[[ducks]]\nposition = [0, 0]\nyaw = 90", "radians: 90 degrees is 1.57"),
    ],
)
def test_a_bad_scene_is_refused_with_the_cause(text, cause):
    with pytest.raises(DocumentError, match=f"room.toml: .*{cause}"):
        parse(text)


def test_an_empty_file_is_not_a_scene(tmp_path):
    (tmp_path / "room.toml").touch()
    with pytest.raises(DocumentError, match="format_version = 1"):
        scenes.load(tmp_path / "room.toml")


def test_the_manual_s_example_is_a_scene():
    section = (PROJECT / "docs/reference/simulator.md").read_text().partition("## Scenes")[2]
    (text,) = re.findall(r"```toml\n(.*?)```", section, re.S)
    assert parse_toml(SceneFile, text.encode(), "the manual").boxes


@pytest.mark.parametrize("pose", POSES_IN_FLAT)
def test_the_depth_sensor_measures_what_the_physics_collides_with(empty_flat, pose):
    sensor = duck_at(*pose).tof
    reading = depth.measure(FLAT.geometry(), Transform(sensor.pos, sensor.quat))
    for beam, distance_mm in zip(BEAMS, reading.distance_mm, strict=True):
        distance, _ = cast(empty_flat, sensor.pos, rotate(sensor.quat, beam))
        assert distance_mm == pytest.approx(1000 * distance if 0 < distance <= 4 else 0, abs=1)


@pytest.mark.parametrize("pose", POSES_IN_FLAT)
def test_the_camera_draws_the_nearest_wall_or_box(empty_flat, pose):
    geometry = FLAT.geometry()
    scene = scene_of((-2.9, -1.9), duck := duck_at(*pose))
    image = Renderer(geometry).render(scene, "duck-1", (320, 240), 200)
    boxes = dict(enumerate((*geometry.walls, *geometry.boxes), 1 + len(geometry.outer_walls)))
    matches = []
    for x in range(4, 320, 8):
        for y in range(4, 240, 8):
            ray = rotate(duck.camera.quat, (x + 0.5 - 160, y + 0.5 - 120, 200))
            if box := boxes.get(cast(empty_flat, duck.camera.pos, ray)[1]):
                shades = [tuple(colour.astype(int)) for *_, colour in scenery.box_faces(box)]
                matches.append(image.getpixel((x, y)) in shades)
    assert len(matches) > 100
    assert np.mean(matches) > 0.95  # The others are on an edge.


@pytest.mark.parametrize(("ball", "is_seen"), [((0.3, -0.2), True), ((0.8, -0.2), False)])
def test_a_wall_hides_a_ball_behind_it(ball, is_seen):
    image = picture_of(scene_of(ball, duck_at(-0.4, -0.2)), renderer=Renderer(FLAT.geometry()))
    assert (find_ball(image) is not None) == is_seen


def test_a_wall_stops_a_ball_and_a_doorway_lets_it_through():
    physics = Physics((), FLAT)
    for y, gets_through in ((-0.2, False), (-0.85, True)):
        physics.ball.place(0.2, y)
        physics.ball.shove(3, 0)
        physics.step(100)
        assert (physics.ball.position[0] > 0.5) == gets_through


def test_every_ball_is_reported_and_can_be_placed():
    assert World(WorldSettings(scene=parse(""))).state().ball is None
    room = World(WorldSettings(scene=parse(BALL + "[[balls]]\nposition = [1, 0]\nradius = 0.1")))
    room.place_ball(world.BallPlacement(x=-1.0, y=0.5, ball=2))
    assert [ball.position for ball in room.state().balls] == [(1, 1, 0.035), (-1, 0.5, 0.1)]
    assert room.scene().ball == room.state().balls[0]


def test_a_duck_is_placed_and_stood_up_only_where_it_fits():
    flat = World(WorldSettings(scene=FLAT))
    flat.place_duck(world.Placement(x=-2.9, y=0.0))
    flat.place_duck(world.Placement(x=1.55, y=-1.4))  # Under the table.
    with pytest.raises(RpcError, match="inside the box"):
        flat.place_duck(world.Placement(x=-1.7, y=1.5))
    flat.physics.ducks["duck-1"].place(0.43, -0.2)
    flat.stand_up("duck-1")
    spot = flat.state().ducks["duck-1"].position[:2]
    assert obstruction(flat.geometry, *spot) is None
    assert math.dist(spot, (0.36, -0.2)) < 0.05


def test_the_flock_knows_the_scene_s_start_poses(root):
    duck = Duck(4, root, 0, scene=FLAT)
    provision(FLOCKD, duck)
    body = World(WorldSettings(ducks=4, scene=FLAT)).state().ducks["duck-4"]
    start = tomllib.loads((duck.layout.config / "flockd.toml").read_text())["member"]["start"]
    assert start == pytest.approx([*body.position[:2], body.yaw])
