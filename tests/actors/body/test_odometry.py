"""Leg odometry, against the simulator's ground truth."""

from math import dist, remainder, tau

import numpy as np
import pytest

from actors.body import dimensions
from actors.body.joints import HOME
from actors.body.kinematics import Transform, chain_poses
from actors.body.odometry import Odometer, OdometerState, sole_corners
from actors.body.rotations import UP, about, add, tilted
from actors.robot.bus_data import BusSample
from actors.robot.policy.command import PolicyCommand
from actors.robot.policy.registry import PolicyRegistry
from actors.robot.policy.runner import PolicyRunner
from ducksim.physics import Physics
from ducksim.policies import FOLDER
from protocols import dynamixel as dxl
from protocols.robot_settings import PolicySettings
from protocols.services import Layout

# Seconds, vx and vyaw.
PATH = ((1, 0, 0), (9, 0.12, 0), (3, 0.08, 0.5), (9, 0.12, 0), (2, 0, -0.6), (7, 0.12, 0))


@pytest.mark.parametrize("leg", [dimensions.LEFT_LEG_LINKS, dimensions.RIGHT_LEG_LINKS])
def test_the_soles_are_where_the_general_kinematics_put_them(leg):
    angles = np.random.default_rng(0).uniform(-1, 1, len(HOME))
    trunk = tilted(0.3, -0.5)
    ankle = chain_poses(leg, angles, Transform((0, 0, 0), trunk))[-1]
    centre = add(dimensions.LEFT_FOOT, (dimensions.SOLE_AHEAD, 0, 0))
    x, y = dimensions.SOLE_HALF_LENGTH, dimensions.SOLE_HALF_WIDTH
    expected = [ankle.outward(add(centre, (a, b, 0))) for a in (-x, x) for b in (-y, y)]
    assert np.allclose(sole_corners(leg, dimensions.LEFT_FOOT, angles, trunk), expected)


def test_the_origin_is_the_first_pose_whichever_way_the_imu_faces():
    odometer = Odometer(OdometerState())
    odometer.update(HOME, about(UP, 2.0))
    assert (*odometer.state.position, odometer.state.yaw) == pytest.approx(
        (0, 0, 0.118, 0), abs=2e-3
    )
    odometer.update(HOME, about(UP, 2.5))
    assert odometer.state.yaw == pytest.approx(0.5)


def test_two_metres_with_turns_and_a_restart_end_within_a_tenth_of_the_truth(tmp_path):
    settings = PolicySettings(folder=str(FOLDER))
    runner = PolicyRunner(PolicyRegistry(settings, Layout(tmp_path)), 50)
    physics = Physics()
    odometer = Odometer(OdometerState())
    duck = physics.ducks["duck-1"]
    duck.place(0, 0)
    physics.ball.place(-1, -1)

    def sense():
        angles = tuple(dxl.to_angle(dxl.to_counts(angle)) for angle in duck.positions)
        motion = (duck.velocities, duck.currents_ma, duck.gyro, duck.gravity, duck.quat)
        return BusSample(angles, *motion, imu_ready=True)

    runner.begin(sense())
    walked = 0.0
    twist = (0.0, 0.0, 0.0)
    for seconds, vx, vyaw in PATH:
        odometer = Odometer(OdometerState(odometer.state.position, odometer.state.yaw))
        start = duck.position
        for _ in range(seconds * 50):
            sample = sense()
            odometer.update(sample.positions, sample.quat)
            twist = tuple(a + 0.2 * (b - a) for a, b in zip(twist, (vx, 0, vyaw), strict=True))
            duck.drive(*runner.step(sample, PolicyCommand(twist), 7.4))
            physics.step()
        walked += dist(start, duck.position)
    print(f"walked {walked:.2f} m, off by {dist(odometer.state.position, duck.position):.3f} m")
    assert walked > 2
    assert dist(odometer.state.position, duck.position) < 0.1 * dist((0, 0), duck.position[:2])
    assert remainder(odometer.state.yaw - duck.yaw, tau) == pytest.approx(0, abs=0.1)
