"""The impact guard, the PWM and current goals, homing offsets, and the order of a read."""

from dataclasses import replace

import pytest

from actors.body.joints import IMU_ID
from protocols import bus_faults as faults
from protocols import dynamixel as dxl
from protocols.dynamixel import Instruction, Register
from tests.support.bus import BusRig

# Addresses and values are written out, so that they check the driver's own tables.
GUARD = [Register("", *each) for each in ((40, 1), (41, 1), (42, 2), (56, 2), (58, 1), (59, 1))]
ON = [6, 20, 400, 32767, 7, 40]
OFF = [1, 50, 32767, 32767, 9, 100]
SWITCH = Register("", 67, 1)
READS = (Instruction.SYNC_READ, Instruction.FAST_SYNC_READ)


def guard_of(servo):
    return [servo[each] for each in GUARD]


def switch_on(rig):
    rig.until(lambda sample: sample and not rig.faults)
    rig.drive = replace(rig.drive, torque=True)
    rig.until(lambda _: all(rig.emulator.torques))


@pytest.mark.parametrize(
    ("version", "wanted", "settings", "switch"),
    [(3, False, OFF, 0), (3, True, ON, 0), (4, False, None, 0), (4, True, ON, 1)],
)
def test_the_impact_guard_is_set_as_its_firmware_needs(version, wanted, settings, switch):
    rig = BusRig(impact_guard=wanted)
    rig.emulator.inject(faults.GuardFirmware(version=version))
    from_the_factory = guard_of(rig.emulator.servos[0])
    switch_on(rig)
    for servo in rig.emulator.servos:
        assert (guard_of(servo), servo[SWITCH]) == (settings or from_the_factory, switch)
    rig.run(0.1)
    rig.port.sent.clear()
    rig.tick()
    assert rig.port.sent[0][7] == Instruction.FAST_SYNC_READ
    assert rig.bus.status.bus.old_firmware is None


def test_other_firmware_has_no_guard_and_is_not_written():
    rig = BusRig(impact_guard=True)
    switch_on(rig)
    assert not any(servo.eeprom_writes or servo[SWITCH] for servo in rig.emulator.servos)


def test_a_servo_that_browns_out_has_its_switch_and_pwm_back_before_its_torque():
    rig = BusRig(impact_guard=True, battery_voltage_based_pwm_limit=True)
    rig.emulator.inject(faults.GuardFirmware(version=4))
    switch_on(rig)
    rig.run(1)
    knee = rig.emulator.servo("left_knee")
    rig.emulator.inject(faults.BrownOut(joint="left_knee"))
    assert not knee.torque
    rig.until(lambda _: knee.torque)
    assert (knee[SWITCH], knee[dxl.GOAL_PWM]) == (1, round(885 * 6 / 7.4))


def test_the_pwm_limit_follows_the_battery_and_is_lifted_without_the_setting():
    rig = BusRig(battery_voltage_based_pwm_limit=True)
    switch_on(rig)
    rig.emulator.inject(faults.Volts(volts=6.8))
    rig.run(30)
    assert {servo[dxl.GOAL_PWM] for servo in rig.emulator.servos} == {round(885 * 6 / 6.8)}
    rig.settings = rig.settings.model_copy(update={"battery_voltage_based_pwm_limit": False})
    rig.restart()
    rig.tick()
    assert {servo[dxl.GOAL_PWM] for servo in rig.emulator.servos} == {885}


def test_a_wrong_current_limit_waits_for_the_torque_to_go_off(standing):
    knee = standing.emulator.servo("left_knee")
    knee[dxl.CURRENT_LIMIT] = 500
    knee[dxl.GOAL_CURRENT] = 500
    standing.restart()
    standing.run(1)
    assert (knee.torque, knee[dxl.CURRENT_LIMIT]) == (True, 500)
    standing.drive = replace(standing.drive, torque=False)
    standing.until(lambda sample: sample and not standing.faults)
    assert (knee[dxl.CURRENT_LIMIT], knee[dxl.GOAL_CURRENT]) == (1000, 1000)


def test_an_owners_homing_offsets_are_kept_and_an_unusual_one_is_named(rig):
    offsets = {"left_knee": -480, "head_yaw": 25, "left_ankle": -300}
    for joint, counts in offsets.items():
        rig.emulator.servo(joint)[dxl.HOMING_OFFSET] = counts
    rig.run(1)
    assert {joint: rig.emulator.servo(joint)[dxl.HOMING_OFFSET] for joint in offsets} == offsets
    (fault,) = rig.bus.status.faults
    assert str(fault).startswith("left_ankle (servo 24) has an unusual homing offset")
    assert not fault.disabling


def test_a_servo_that_was_a_knee_loses_the_knees_offset(rig):
    rig.emulator.servo("left_ankle")[dxl.HOMING_OFFSET] = -512
    rig.run(1)
    assert rig.emulator.servo("left_ankle")[dxl.HOMING_OFFSET] == 0


@pytest.mark.parametrize("silent", ["imu", "left_knee"])
def test_the_imu_is_only_ever_first_in_a_read(rig, silent):
    rig.run(0.5)
    assert list(rig.port.sent[0][12:-2]) == [200, *range(20, 25), *range(30, 35), *range(10, 15)]
    rig.emulator.inject(faults.Silent(joint=silent))
    rig.run(1)
    assert len(rig.faults) == 1
    rig.emulator.clear()
    rig.until(lambda sample: sample and not rig.faults)
    assert not any(IMU_ID in packet[13:-2] for packet in rig.port.sent if packet[7] in READS)
