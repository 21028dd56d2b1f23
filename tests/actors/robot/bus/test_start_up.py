from dataclasses import replace

import pytest

from actors.body.joints import HOME, JOINTS, SIMULATED_IMU_MODEL
from actors.robot.bus.device_setup import MAX_CORRECTIONS
from actors.robot.bus_data import Drive
from protocols import bus_faults as faults
from protocols import dynamixel as dxl
from protocols.dynamixel import Instruction
from tests.support.bus import BusRig

REST = tuple(joint.rest for joint in JOINTS)
KNEE = 3


def eeprom_writes(rig):
    return sum(servo.eeprom_writes for servo in rig.emulator.servos)


def instructions(rig):
    return {packet[7] for packet in rig.port.sent}


def test_a_restart_has_a_whole_sample_on_its_first_read_and_changes_nothing(standing):
    standing.restart()
    standing.port.sent.clear()
    sample = standing.bus.read(standing.now)
    condition = standing.bus.status
    assert sample.positions == pytest.approx(HOME, abs=dxl.RAD_PER_COUNT)
    assert (condition.torque_on, condition.volts, condition.faults) == (True, 7.4, ())
    assert (condition.imu_model, condition.temps_c) == (SIMULATED_IMU_MODEL, (32.0,) * 15)
    assert instructions(standing) == {
        Instruction.PING,
        Instruction.SYNC_READ,
        Instruction.FAST_SYNC_READ,
    }
    standing.drive = replace(standing.drive, torque=None)
    standing.run(2)
    assert all(standing.emulator.torques)
    assert (eeprom_writes(standing), standing.port.waited_s) == (0, 0)


def test_no_goal_is_written_before_the_pose_is_known(standing):
    standing.restart()
    standing.emulator.inject(faults.Silent(joint="mouth"))
    standing.drive = Drive(REST, gain=200, torque=None)
    standing.run(1)
    assert standing.emulator.goals == pytest.approx(HOME, abs=dxl.RAD_PER_COUNT)


@pytest.mark.parametrize(
    "register", list(dxl.required_settings(23))[1:], ids=lambda each: each.name
)
def test_a_wrong_register_is_corrected_with_one_write_before_any_sample(rig, register):
    knee = rig.emulator.servo("left_knee")
    knee[register] = 0 if register is dxl.HOMING_OFFSET else 7
    sample = rig.until(bool)
    assert sample.positions[KNEE] == pytest.approx(HOME[KNEE], abs=dxl.RAD_PER_COUNT)
    assert knee[register] == dxl.required_settings(23)[register]
    assert (eeprom_writes(rig), rig.faults, rig.bus.status.bus.errors) == (1, [], 0)


def test_a_register_locked_by_torque_is_reported_and_corrected_after_a_relax(standing):
    standing.emulator.servo("left_knee")[dxl.HOMING_OFFSET] = 0
    standing.restart()
    standing.tick()
    (fault,) = standing.bus.status.faults
    assert fault.disabling
    assert "left_knee (servo 23) has the wrong homing offset" in str(fault)
    assert all(standing.emulator.torques)
    standing.drive = replace(standing.drive, torque=False)
    standing.until(lambda sample: sample and not standing.faults)
    assert standing.emulator.servo("left_knee")[dxl.HOMING_OFFSET] == -512


def test_a_servo_that_forgets_its_settings_is_not_written_for_ever(rig):
    knee = rig.emulator.servo("left_knee")
    for _ in range(200):
        knee[dxl.PWM_SLOPE] = 140
        rig.tick()
    assert knee.eeprom_writes == MAX_CORRECTIONS
    assert rig.faults == [
        "left_knee (servo 23) will not keep the right PWM slope: replace the servo"
    ]


def test_another_model_of_servo_is_named_and_left_unwritten(rig):
    mouth = rig.emulator.servo("mouth")
    mouth[dxl.MODEL] = 1060
    mouth[dxl.CURRENT_LIMIT] = 0
    rig.run(1)
    assert [fault.cause for fault in rig.bus.status.faults] == ["is not an XL330"]
    assert mouth.eeprom_writes == 0


@pytest.mark.parametrize("baud", [57_600, 1_000_000])
def test_a_factory_servo_is_adopted_even_on_a_full_battery(rig, baud):
    rig.emulator.inject(faults.Volts(volts=8.3))
    rig.emulator.inject(faults.FactoryServo(joint="left_knee", baud=baud))
    rig.drive = replace(rig.drive, torque=True)
    sample = rig.until(bool, within_s=3)
    knee = rig.emulator.servo("left_knee")
    assert sample.positions[KNEE] == pytest.approx(HOME[KNEE], abs=dxl.RAD_PER_COUNT)
    assert {each: knee[each] for each in dxl.required_settings(23)} == dxl.required_settings(23)
    assert (knee[dxl.ID], knee.torque) == (23, True)


@pytest.mark.slow
def test_an_adoption_cut_short_at_any_tick_is_finished_by_the_next_start():
    for ticks in range(1, 80, 2):
        rig = BusRig()
        rig.emulator.inject(faults.FactoryServo(joint="right_knee"))
        rig.run(ticks * 0.02)
        rig.restart()
        assert rig.until(bool).positions == pytest.approx(HOME, abs=dxl.RAD_PER_COUNT)


def test_with_two_servos_missing_a_factory_one_is_not_given_a_guessed_id(rig):
    rig.emulator.inject(faults.FactoryServo(joint="left_knee"))
    rig.emulator.inject(faults.Silent(joint="mouth"))
    rig.run(3)
    assert rig.bus.status.bus.missing == (23, 34)
    assert eeprom_writes(rig) == 0


@pytest.mark.parametrize("old", [True, False], ids=["old firmware", "switched off"])
def test_plain_reads_replace_fast_ones_without_an_error(old):
    rig = BusRig(fast_sync_read=old)
    if old:
        rig.emulator.inject(faults.OldFirmware(joint="head_yaw"))
    assert all(rig.run(2))
    assert Instruction.FAST_SYNC_READ not in instructions(rig)
    assert rig.bus.status.bus.errors == 0


def test_power_that_comes_after_thirty_seconds_is_waited_for(rig):
    rig.emulator.inject(faults.NoPower())
    assert not any(rig.run(30))
    (fault,) = rig.bus.status.faults
    assert fault.disabling
    assert "waiting for servo power" in str(fault)
    assert rig.bus.status.bus.startup_failures == 1500
    assert rig.bus.status.volts is None
    rig.emulator.clear()
    assert rig.tick()
    assert rig.faults == []
    assert not any(rig.emulator.torques)
