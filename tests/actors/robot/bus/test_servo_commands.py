from dataclasses import replace
from itertools import pairwise
from math import inf, nan, pi

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.body.joints import HOME, JOINTS
from actors.robot.bus.servo_commands import EASE_RAD_S
from actors.robot.bus_data import Drive
from protocols import bus_faults as faults
from protocols import dynamixel as dxl
from tests.support.bus import TICK_S, BusRig

REST = tuple(joint.rest for joint in JOINTS)
UPRIGHT = ((0, 0, 0), (1, 0, 0, 0))
COUNT = dxl.RAD_PER_COUNT


def joint_values(limit):
    return st.lists(st.floats(-limit, limit), min_size=15, max_size=15)


@given(joint_values(3.1), joint_values(10), joint_values(1500), st.booleans())
def test_a_sample_matches_the_state_of_the_joints(positions, velocities, currents, fast):
    rig = BusRig(fast_sync_read=fast)
    rig.emulator.sense(positions, velocities, currents, *UPRIGHT)
    sample = rig.run(0.04)[-1]
    assert sample.positions == pytest.approx(positions, abs=COUNT)
    assert sample.velocities == pytest.approx(velocities, abs=dxl.RAD_S_PER_COUNT)
    assert sample.currents_ma == pytest.approx([abs(each) for each in currents], abs=1)


@pytest.mark.parametrize("fast", [True, False])
def test_joint_data_that_looks_like_a_header_arrives_intact(fast):
    rig = BusRig(fast_sync_read=fast)
    positions = [dxl.to_angle(0x00FD)] * 15
    rig.emulator.sense(positions, [-dxl.RAD_S_PER_COUNT] * 15, [0] * 15, *UPRIGHT)
    assert rig.run(0.04)[-1].positions == pytest.approx(positions)


def test_targets_beyond_a_turn_are_clamped_and_non_finite_ones_never_sent(standing):
    standing.drive = replace(standing.drive, targets=[pi, -9.0, 1e300, *HOME[3:]])
    standing.tick()
    assert [servo[dxl.GOAL] for servo in standing.emulator.servos[:3]] == [4095, 0, 4095]
    before = standing.emulator.goals
    for bad in (nan, inf):
        standing.drive = replace(standing.drive, targets=[bad, *REST[1:]])
        standing.tick()
        assert standing.emulator.goals == before


def test_a_steady_tick_is_one_read_and_one_write_and_keeps_the_same_status_object(standing):
    condition = standing.bus.status
    standing.port.sent.clear()
    standing.run(10)
    assert len(standing.port.sent) == pytest.approx(2 * 500 + 2 * 10, abs=2)
    assert standing.bus.status is condition


def test_torque_comes_on_at_the_present_pose_and_eases_to_the_target(rig):
    rig.drive = Drive(REST, gain=200, torque=False)
    rig.run(0.3)
    rig.drive = replace(rig.drive, torque=True)
    rig.port.sent.clear()
    rig.tick()
    written = [each[8] for each in rig.port.sent if each[7] == dxl.Instruction.SYNC_WRITE]
    in_order = (dxl.GOAL_PWM, dxl.GOAL_CURRENT, dxl.GOAL, dxl.TORQUE)
    assert written == [each.address for each in in_order]
    assert rig.emulator.goals == pytest.approx(HOME, abs=COUNT)
    knee = [rig.tick() and rig.emulator.goals[3] for _ in range(75)]
    assert max(abs(b - a) for a, b in pairwise(knee)) <= EASE_RAD_S * TICK_S + COUNT
    assert rig.emulator.goals == pytest.approx(REST, abs=COUNT)


def test_switching_torque_on_needs_a_sample_but_switching_it_off_does_not(standing):
    standing.emulator.inject(faults.Silent(joint="left_hip_yaw"))
    standing.drive = replace(standing.drive, torque=False)
    standing.tick()
    assert not any(standing.emulator.torques)
    standing.drive = replace(standing.drive, torque=True)
    standing.run(1)
    assert not any(standing.emulator.torques)
    standing.emulator.clear()
    standing.tick()
    assert all(standing.emulator.torques)


def test_a_change_that_never_arrived_is_sent_again(standing):
    standing.drive = Drive(HOME, gain=50, torque=False)
    for servo in standing.emulator.servos[:4]:
        servo.awake_at = standing.now + 0.1
    standing.run(0.5)
    assert standing.emulator.gains == [50] * 15
    assert not any(standing.emulator.torques)
    assert standing.bus.status.torque_on is False


def test_volts_and_temperatures_follow_within_a_second(standing):
    standing.emulator.inject(faults.Volts(volts=6.8))
    standing.emulator.inject(faults.Heat(joint="left_knee", celsius=61))
    standing.emulator.servos[0].volts = 0
    standing.run(1.1)
    assert standing.bus.status.volts == 6.8
    assert standing.bus.status.temps_c == (32, 32, 32, 61) + (32,) * 11


@pytest.mark.parametrize("torque", [True, False, None])
def test_rebooted_servos_get_their_gains_back_and_torque_only_if_asked(standing, torque):
    standing.drive = replace(standing.drive, torque=torque)
    standing.bus.reboot(tuple(joint.servo_id for joint in JOINTS))
    standing.run(2)
    assert standing.emulator.gains == [200] * 15
    assert standing.emulator.torques == [bool(torque)] * 15
    assert (standing.faults, standing.bus.status.bus.errors) == ([], 0)


def test_a_queued_reboot_is_discarded_when_the_serial_device_disappears(standing):
    standing.plug(False)
    standing.bus.reboot((23,))
    standing.tick()
    standing.plug(True)
    assert all(standing.run(1))
