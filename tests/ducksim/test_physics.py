"""The MuJoCo model agrees with the kinematics, and its bodies collide."""

import random

import mujoco
import pytest

from actors.body import dimensions
from actors.body.joints import HOME, JOINTS, MOUTH
from actors.body.kinematics import Transform, skeleton
from ducksim.physics import Physics
from ducksim.scenes import ARENA
from ducksim.servo import STEP_S


def run(physics, seconds):
    physics.step(round(seconds / STEP_S))


def test_the_model_and_the_kinematics_agree():
    physics = Physics(["a", "b"])
    rng = random.Random(1)
    duck = physics.ducks["b"]
    duck.place(0.3, -0.2, 1.0, [rng.uniform(*joint.travel) for joint in JOINTS])
    mujoco.mj_forward(physics.model, physics.data)
    trunk = Transform(duck.position, duck.quat)
    for link, pose in zip(dimensions.LINKS, skeleton(duck.positions), strict=True):
        assert physics.data.body(f"b/{link.name}").xpos == pytest.approx(trunk.outward(pose.pos))
    assert physics.model.body("b").subtreemass[0] == pytest.approx(0.737, abs=5e-4)


def test_a_held_duck_keeps_its_pose_and_a_released_one_falls():
    physics = Physics()
    duck = physics.ducks["duck-1"]
    duck.hold()
    run(physics, 30)
    assert duck.positions == pytest.approx(HOME, abs=0.02)
    duck.release()
    duck.drive(HOME)
    run(physics, 3)
    assert not duck.upright


def test_only_servos_with_torque_follow_their_targets():
    physics = Physics()
    duck = physics.ducks["duck-1"]
    duck.hold()
    targets = [home + 0.3 for home in HOME]
    torque = [index in (7, MOUTH) for index in range(15)]
    duck.drive(targets, torque=torque)
    run(physics, 1)
    moved = [now - home for now, home in zip(duck.positions, HOME, strict=True)]
    assert moved == pytest.approx([0.3 if on else 0 for on in torque], abs=0.05)


@pytest.mark.parametrize(("x", "y"), [(1, 0), (-1, 0), (0, 1), (0, -1)])
def test_the_walls_stop_ducks_and_the_ball(x, y):
    physics = Physics()
    for body, aside in ((physics.ball, 0.5), (physics.ducks["duck-1"], -0.5)):
        body.place(1.8 * x + aside * y, 1.8 * y + aside * x)
        body.shove(3 * x, 3 * y)
        run(physics, 2)
        assert max(map(abs, body.position)) < ARENA.floor.size[0] / 2


def test_a_falling_duck_knocks_the_ball_and_its_neighbour():
    physics = Physics(["a", "b", "c"])
    a, b, c = physics.ducks.values()
    a.place(0, 0)
    b.place(0.2, 0)
    c.place(0, 1)
    physics.ball.place(0.1, 1)
    a.shove(3, 0)
    c.shove(3, 0)
    run(physics, 0.2)
    assert b.position[0] > 0.22
    assert physics.ball.position[0] > 0.15
