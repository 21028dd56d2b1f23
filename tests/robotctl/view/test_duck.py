"""The drawn duck agrees with the body that it stands for."""

import numpy as np
import pytest

from actors.body import dimensions
from actors.body.joints import HOME, JOINTS, MOUTH
from actors.body.kinematics import ORIGIN
from actors.body.rotations import about, gravity_in, multiply
from robotctl.view import duck_model
from robotctl.view.duck import link_poses, lowest_point_m
from robotctl.view.robot_view import tilt_from_gravity
from robotctl.view.stage import paragraphs


def test_its_soles_are_where_the_real_ones_are():
    level = [0.0] * len(JOINTS)
    _, _, sole_z = link_poses(ORIGIN, level)["left_ankle"].outward(dimensions.LEFT_FOOT)
    assert lowest_point_m(ORIGIN, level) == pytest.approx(sole_z, abs=0.001)


def test_every_joint_is_inside_the_parts_on_both_of_its_sides():
    solids = duck_model.solids_by_link(duck_model.SHELL_COLOURS[0])

    def covers(link, point):
        boxes = (solid.mesh()[0] for solid in solids[link])
        slack_m = 0.003
        return any(
            np.all((each.min(0) - slack_m < point) & (point < each.max(0) + slack_m))
            for each in boxes
        )

    for chain in dimensions.CHAINS:
        parents = (duck_model.TRUNK, *(link.name for link in chain))
        for parent, link in zip(parents, chain, strict=False):
            # Any point on the joint's axis stays put as the joint turns.
            on_axis = [np.multiply(link.axis, mm / 1000) for mm in range(-20, 21, 4)]
            assert any(covers(link.name, p) and covers(parent, p + link.offset) for p in on_axis)


def test_the_jaw_opens_downward():
    def tip_z(angle):
        angles = (*HOME[:MOUTH], angle, *HOME[MOUTH + 1 :])
        return link_poses(ORIGIN, angles)[duck_model.JAW].outward((0.05, 0, 0))[2]

    assert tip_z(JOINTS[MOUTH].travel[1]) < tip_z(0) - 0.02


def test_a_state_without_an_imu_is_tilted_by_its_gravity():
    gravity = gravity_in(multiply(about((1, 0, 0), 0.7), about((0, 1, 0), -1.1)))
    assert gravity_in(tilt_from_gravity(gravity)) == pytest.approx(gravity)


def test_a_users_text_stays_text():
    assert "&lt;img src=x&gt; **a**\\n" in paragraphs(["<img src=x> **a**\n"])
