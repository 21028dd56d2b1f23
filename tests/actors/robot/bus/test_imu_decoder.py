from math import hypot, inf, isfinite, nan, radians, sqrt
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.robot.bus.imu_decoder import OVERDUE_AFTER, READY_AFTER, ImuDecoder
from ducksim.bus.devices import Imu
from protocols import dynamixel as dxl
from protocols.boards import BOARDS

UPRIGHT = (0.0, sqrt(0.5), 0.0)


def decoded(*blocks, board="zero3"):
    imu = ImuDecoder(BOARDS[board].imu_mount)
    for block in blocks:
        imu.decode(block)
    return imu


def block(gyro=(0, 0, 0), quaternion=UPRIGHT):
    return dxl.IMU_MOTION.pack(*gyro, *quaternion)


def test_the_mount_turns_the_sensors_axes_into_the_trunks():
    imu = decoded(block(gyro=(1000, 2000, -3000)))
    assert imu.gyro == pytest.approx([radians(-52.5), radians(35), radians(-17.5)])
    assert imu.gravity == pytest.approx((0, 0, -1), abs=1e-3)
    assert imu.quat == pytest.approx((1, 0, 0, 0), abs=1e-3)


@pytest.mark.parametrize("board", ["beta", "face-board-v1"])
def test_on_the_later_boards_the_sensors_axes_are_the_trunks(board):
    upright = block(gyro=(1000, 2000, -3000), quaternion=(0, 0, 0.01))
    imu = decoded(upright, board=board)
    assert imu.gyro == pytest.approx([radians(17.5), radians(35), radians(-52.5)])
    assert imu.gravity == pytest.approx((0, 0, -1), abs=1e-3)
    assert decoded(upright, board="zero3").gravity[2] == pytest.approx(0, abs=1e-3)


def test_a_robot_on_its_face_has_gravity_ahead():
    imu = decoded(block(quaternion=(0, 1, 0)))
    assert imu.gravity == pytest.approx((1, 0, 0), abs=1e-3)


@given(st.tuples(*[st.floats(-1, 1)] * 4).filter(lambda q: hypot(*q) > 0.1))
@pytest.mark.parametrize("name", ["zero3", "beta"])
def test_any_orientation_survives_encoding_and_decoding(name, direction):
    board = Imu(Random(0), BOARDS[name].imu_mount)
    board.quat = tuple(each / hypot(*direction) for each in direction)
    board.gyro = (1, -2, 3)
    sent = board.read(dxl.MOTION.address, dxl.MOTION.size)
    if any(sent[6:]):
        imu = decoded(sent, board=name)
        assert abs(sum(a * b for a, b in zip(imu.quat, board.quat, strict=True))) > 0.999
        assert imu.gyro == pytest.approx(board.gyro, abs=0.08)


@given(st.lists(st.binary(min_size=12, max_size=12), max_size=6))
def test_any_bytes_leave_finite_values_and_a_unit_quaternion(blocks):
    imu = decoded(*blocks)
    assert all(map(isfinite, imu.gyro + imu.gravity))
    assert hypot(*imu.quat) == pytest.approx(1)


@pytest.mark.parametrize("bad", [(0, 0, 0), (nan, 0, 0), (0, inf, 0), (0.8, 0.7, 0)])
def test_a_bad_quaternion_is_ignored_and_never_makes_the_imu_ready(bad):
    tilted = block(quaternion=(0.1, 0.6, 0))
    imu = decoded(tilted, *(block((n, 0, 0), bad) for n in range(OVERDUE_AFTER)))
    assert imu.quat == decoded(tilted).quat
    assert (imu.ready, imu.overdue) == (False, True)


def test_the_imu_is_ready_after_enough_good_samples():
    blocks = [block((n, 0, 0)) for n in range(READY_AFTER)]
    assert (decoded(*blocks[1:]).ready, decoded(*blocks).ready) == (False, True)


def test_a_lone_spike_is_removed_but_not_a_change_across_a_gap():
    spike = block((0, 30000, 0), (0, 1, 0))
    imu = decoded(block(), block(), spike)
    assert (imu.gyro, imu.gravity[2]) == ((0, 0, 0), pytest.approx(-1, abs=1e-3))
    imu = decoded(block(), block())
    imu.reset_filters()
    imu.decode(spike)
    assert imu.gravity == pytest.approx((1, 0, 0), abs=1e-3)
