"""The body model, against the published dimensions of the robot."""

from math import atan2, hypot

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.body import dimensions, joints
from actors.body.joints import HEAD, HOME, JOINTS
from actors.body.kinematics import look_at, sensor_poses, skeleton
from actors.body.rotations import rotate
from protocols import state

poses = st.tuples(*(st.floats(*joint.travel) for joint in JOINTS))


def mm(*values):
    return pytest.approx([value / 1000 for value in values], abs=2e-4)


def with_head(offsets):
    angles = list(HOME)
    angles[HEAD] = [home + offset for home, offset in zip(HOME[HEAD], offsets, strict=True)]
    return angles


def miss(offsets, point):
    right, down, ahead = sensor_poses(with_head(offsets))[0].inward(point)
    return atan2(hypot(right, down), ahead)


def test_the_home_pose_has_the_published_mass_and_centre():
    parts = [(dimensions.TRUNK.kg, dimensions.TRUNK.centre)] + [
        (link.mass.kg, pose.outward(link.mass.centre))
        for link, pose in zip(dimensions.LINKS, skeleton(HOME), strict=True)
    ]
    total = sum(kg for kg, _ in parts)
    assert total == pytest.approx(0.737, abs=5e-4)
    assert [sum(kg * at[i] for kg, at in parts) / total for i in range(3)] == mm(0.6, 0, 21.7)


def test_the_home_pose_has_the_published_feet_and_a_level_camera():
    links = skeleton(HOME)
    camera, tof = sensor_poses(HOME)
    assert links[4].outward(dimensions.LEFT_FOOT) == mm(0, 41.8, -117.1)
    assert links[13].outward(dimensions.RIGHT_FOOT) == mm(0, -41.8, -117.1)
    assert camera.pos == mm(64.3, 0, 128.1)
    assert tof.pos == mm(64.3, 22.4, 126.1)
    assert rotate(camera.quat, (0, 0, 1)) == pytest.approx((1, 0, 0))
    assert rotate(camera.quat, (1, 0, 0)) == pytest.approx((0, -1, 0))


def test_looking_down_and_left_takes_positive_pitch_and_yaw():
    (neck, pitch, yaw, roll), clamped = look_at((1, 0.5, -0.1), 0.1)
    assert (neck, roll, clamped) == (pytest.approx(0.1), 0, False)
    assert pitch > 0.1
    assert yaw == pytest.approx(0.46, abs=0.03)


@given(poses, st.floats(0.3, 5))
def test_whatever_the_camera_can_face_is_found(angles, distance):
    neck, pitch, yaw, _ = (a - home for a, home in zip(angles[HEAD], HOME[HEAD], strict=True))
    point = sensor_poses(with_head((neck, pitch, yaw, 0)))[0].outward((0, 0, distance))
    assert miss(look_at(point, neck)[0], point) < 2e-3


@given(st.tuples(*[st.floats(-1e6, 1e6)] * 3), st.floats(-10, 10))
def test_a_gaze_stays_within_travel_and_admits_a_miss(point, neck):
    offsets, clamped = look_at(point, neck)
    for joint, angle in zip(JOINTS, with_head(offsets), strict=True):
        assert joint.travel[0] - 1e-9 <= angle <= joint.travel[1] + 1e-9
    assert clamped or miss(offsets, point) < 2e-3


def test_a_point_straight_behind_is_out_of_reach():
    assert look_at((-1, 0, 0.128))[1]


def test_the_wire_format_s_head_joints_are_those_of_the_body_model():
    assert (joints.HEAD, joints.HOME[joints.HEAD]) == (state.HEAD_JOINTS, state.HEAD_HOME_RAD)
