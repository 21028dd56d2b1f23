"""Seeded trials of the simulator's policies through the whole of robotd, judged by the physics.

A seed picks the floor's friction, the battery's voltage, the servos' delay, the IMU's noise, the
timing and the trial's own random choices.
`./dev test --sweep -s tests/ducksim/policies` prints the counts.
"""

import math
from functools import partial
from random import Random

import pytest

from actors.robot.motion_state_machine import REST
from ducksim.evaluation.gait_file import GaitFile
from ducksim.evaluation.trial_duck import TrialConditions
from ducksim.evaluation.trials import random_commands
from ducksim.mujoco_model import HEAD_BOX
from ducksim.policies import FOLDER
from tests.ducksim.policies.trials import do, kick_ball, walks
from tests.support.virtual_robot import VirtualRobot

FULL_STICK = {"vx": 0.4, "vy": 0.3, "vyaw": 1.5}


def enable(duck):
    assert duck.call("robot.enable", on=True)["accepted"]
    duck.until(lambda: duck.state["policy"] in ("get_up", "walk"))
    duck.until(lambda: duck.state["policy"] != "get_up")


def kick(duck, random, foot):
    duck.notify("robot.head", head_pitch=1.0)
    duck.drive(random.uniform(1, 2), vx=0.1)
    duck.call("robot.stop")
    duck.run(1)
    return kick_ball(duck, foot, random.uniform(0.06, 0.095), random.uniform(0.02, 0.07)) >= 0.3


def sit_rise_walk(duck, random):
    duck.drive(random.uniform(0, 1), vx=0.15, vyaw=random.uniform(-1, 1))
    sat = do(duck, "sit_toggle") and duck.seated
    duck.run(random.uniform(0, 1))
    return sat and do(duck, "sit_toggle") and walks(duck)


def sit_relax_enable_walk(duck, random):
    sat = do(duck, "sit_toggle") and duck.seated
    duck.call("robot.relax")
    duck.run(random.uniform(1, 3))
    enable(duck)
    return sat and walks(duck)


def rest_enable_walk(duck, random):
    """From the pose that robotd ramps to when it sits down without a policy."""
    duck.call("robot.relax")
    duck.body.place(-1, 0, angles=REST)
    duck.run(random.uniform(1, 2))
    enable(duck)
    return walks(duck)


def pick(duck, random):
    head = duck.physics.data.body("duck-1/head_roll")
    heights = []
    (x, _, z), (half_length, _, half_height) = HEAD_BOX
    beak = x + half_length, 0, z - half_height
    assert duck.call("robot.do", skill="ground_pick")["accepted"]
    while duck.controller.motion.in_motion:
        duck.run(0.02)
        heights.append(head.xpos[2] + head.xmat[6:] @ beak)
    return min(heights) < 0.02 and walks(duck)


def topple(duck, heading):
    duck.body.shove(1.5 * math.cos(heading), 1.5 * math.sin(heading))
    duck.until(lambda: duck.state["policy"] == "limp_fall")
    duck.until(lambda: duck.state["policy"] == "held")
    assert not duck.body.upright


def shove_get_up_walk(duck, random):
    topple(duck, random.uniform(0, math.tau))
    enable(duck)
    return walks(duck)


def get_up_walk(duck, random, side):
    """From lying on its front or back, in one attempt."""
    topple(duck, duck.body.yaw + {"front": 0, "back": math.pi}[side] + random.uniform(-0.3, 0.3))
    assert (duck.body.gravity[0] > 0) == (side == "front")
    started = duck.physics.time
    enable(duck)
    return duck.physics.time - started < 5 and walks(duck)


def odometry(duck, random, vx):
    """Over 2 m, from one end of the arena."""
    duck.body.place(-math.copysign(1.2, vx), -1, 0)
    duck.run(1)
    start, believed_start = duck.body.position[:2], duck.state["odom"]["position"][:2]
    while math.dist(start, duck.body.position[:2]) < 2:
        duck.drive(0.1, vx=vx)
    believed = math.dist(believed_start, duck.state["odom"]["position"][:2])
    error = believed / math.dist(start, duck.body.position[:2]) - 1
    print(f"{error:+.1%}", end=" ")
    return abs(error) < 0.05


def full_stick(duck, random, changes):
    for _ in range(changes):
        scale = 1 if random.random() > 0.25 else 0
        twist = {axis: scale * random.uniform(-top, top) for axis, top in FULL_STICK.items()}
        joints = ("neck_pitch", "head_pitch", "head_yaw", "head_roll")
        duck.notify("robot.head", **{joint: random.uniform(-1.5, 1.5) for joint in joints})
        tilt = {axis: random.uniform(-0.26, 0.26) for axis in ("roll", "pitch")}
        duck.notify("robot.pose", z=random.uniform(-0.025, 0.01), **tilt)
        duck.drive(2, **twist)
        duck.run(random.uniform(0, 0.08))
        if duck.state["policy"] != "walk":
            return False
    return duck.body.upright


def successes(root, trial, seeds):
    count = 0
    for seed in range(seeds):
        random = Random(seed)
        duck = VirtualRobot(root / str(seed), seed)
        duck.physics.model.geom_friction[:, 0] *= random.uniform(0.7, 1.1)
        duck.inject("volts", volts=random.uniform(6.9, 7.9))
        duck.stand().run(random.uniform(0, 0.5))
        if trial(duck, random):
            count += 1
    return count


# Each trial, and the share of seeds that must succeed.
TRIALS = {
    "kick_left": (partial(kick, foot="left"), 0.9),
    "kick_right": (partial(kick, foot="right"), 0.9),
    "sit_rise_walk": (sit_rise_walk, 1),
    "sit_relax_enable_walk": (sit_relax_enable_walk, 1),
    "rest_enable_walk": (rest_enable_walk, 1),
    "pick": (pick, 1),
    "shove_get_up_walk": (shove_get_up_walk, 0.9),
    "get_up_from_front": (partial(get_up_walk, side="front"), 0.9),
    "get_up_from_back": (partial(get_up_walk, side="back"), 0.9),
    "odometry_at_top_speed": (partial(odometry, vx=0.35), 1),
    "odometry_forward": (partial(odometry, vx=0.15), 1),
    "odometry_backward": (partial(odometry, vx=-0.15), 1),
    "full_stick": (partial(full_stick, changes=6), 1),
}
QUICK = ("kick_left", "sit_rise_walk", "pick", "shove_get_up_walk")
SLOW = (
    "kick_right",
    "sit_relax_enable_walk",
    "rest_enable_walk",
    "get_up_from_back",
    "full_stick",
)


@pytest.mark.parametrize(
    ("name", "seeds"),
    [
        *((name, 1) for name in QUICK),
        *(pytest.param(name, 1, marks=pytest.mark.slow) for name in SLOW),
        *(pytest.param(name, 20, marks=pytest.mark.sweep) for name in TRIALS),
    ],
)
def test_enough_trials_succeed(root, name, seeds):
    trial, share = TRIALS[name]
    count = successes(root, trial, seeds)
    print(f"{name}: {count} of {seeds}")
    assert count >= share * seeds


@pytest.mark.sweep
@pytest.mark.timeout(1800)
def test_one_duck_takes_an_hour_of_random_commands_without_falling_or_overheating(root):
    """`robotctl policy eval` takes a new duck each minute, so its servos never warm up."""
    gait = GaitFile(FOLDER / "gait.onnx", root)
    conditions = TrialConditions(gait.folder_with(gait.entry.envelope), volts=7.4, seed="an hour")
    assert random_commands(conditions, seconds=3600) == []


def test_the_gait_crouches_and_leans_as_asked(root):
    duck = VirtualRobot(root).stand()
    height, level = duck.body.position[2], duck.body.gravity
    duck.notify("robot.pose", z=-0.012, roll=0.07, pitch=0.07)
    duck.run(2)
    assert duck.body.position[2] - height == pytest.approx(-0.012, abs=0.005)
    assert duck.body.gravity[0] - level[0] == pytest.approx(0.07, abs=0.035)
    assert duck.body.gravity[1] - level[1] == pytest.approx(-0.07, abs=0.035)


def test_a_duck_that_was_seated_when_its_controller_died_rises_at_once(root):
    duck = VirtualRobot(root).stand()
    assert do(duck, "sit_toggle")
    duck.kill_control(boot_s=0.2)
    duck.run(0.5)
    assert duck.state["policy"] == "sit"
    assert do(duck, "sit_toggle")
    assert walks(duck)
