"""What robotd keeps in each servo's EEPROM and RAM, apart from goals, gains and torque."""

from collections.abc import Mapping
from math import degrees

from actors.body.joints import SERVO_IDS
from protocols import dynamixel as dxl
from protocols.calibration import MAX_JOINT_OFFSET_DEG
from protocols.dynamixel import Register
from protocols.robot_settings import BusSettings

RATED_VOLTS = 6.0
"""`battery_voltage_based_pwm_limit` keeps the mean voltage on a motor within this."""

_UNTRIMMED_OFFSETS = {dxl.required_settings(each)[dxl.HOMING_OFFSET] for each in SERVO_IDS}
"""A servo has one of these if it comes from the factory, or from another joint."""
_GUARD_NEVER_TRIPS = {
    dxl.GUARD_MIN_SPEED: 1,
    dxl.GUARD_BRAKE_MS: 50,
    dxl.GUARD_DECELERATION: 32767,
    dxl.GUARD_HOLD_MA: 32767,
    dxl.GUARD_FAST_SPEED: 9,
    dxl.GUARD_FAST_PWM: 100,
}
"""Firmware 3 has no switch, and leaves the factory with values that make a walking robot fall."""


def eeprom_settings(
    settings: BusSettings, servo_id: int, eeprom: bytes, *, is_new: bool
) -> dict[Register, int]:
    """What this servo's EEPROM must hold, given what it holds now."""
    required = dxl.required_settings(servo_id)
    if dxl.HOMING_OFFSET.decode(eeprom) not in _UNTRIMMED_OFFSETS and not is_new:
        del required[dxl.HOMING_OFFSET]  # Someone has set it, perhaps to trim the joint.
    return required | _guard_settings(settings, dxl.FIRMWARE.decode(eeprom))


def has_far_homing_offset(servo_id: int, eeprom: bytes) -> bool:
    """Whether it differs from the usual one by more than a trim would."""
    counts = dxl.HOMING_OFFSET.decode(eeprom) - dxl.required_settings(servo_id)[dxl.HOMING_OFFSET]
    return degrees(abs(counts) * dxl.RAD_PER_COUNT) > MAX_JOINT_OFFSET_DEG


def ram_settings(
    settings: BusSettings, firmwares: Mapping[int, int], volts: float | None
) -> dict[Register, dict[int, int]]:
    """The value of each register, by servo ID. A servo loses these when it restarts."""
    pwm = dxl.MAX_PWM
    if settings.battery_voltage_based_pwm_limit and volts:
        pwm = round(dxl.MAX_PWM * min(1.0, RATED_VOLTS / volts))
    switched = [each for each in firmwares if firmwares[each] == dxl.GUARD_SWITCH_FIRMWARE]
    return {
        dxl.GOAL_PWM: dict.fromkeys(SERVO_IDS, pwm),
        dxl.GOAL_CURRENT: dict.fromkeys(SERVO_IDS, dxl.CURRENT_LIMIT_MA),
        dxl.GUARD_SWITCH: dict.fromkeys(switched, 1 if settings.impact_guard else 0),
    }


def _guard_settings(settings: BusSettings, firmware: int) -> dict[Register, int]:
    if firmware not in dxl.GUARD_FIRMWARES:
        return {}
    if not settings.impact_guard:
        return {} if firmware == dxl.GUARD_SWITCH_FIRMWARE else _GUARD_NEVER_TRIPS
    return {
        dxl.GUARD_MIN_SPEED: settings.impact_guard_v_min,
        dxl.GUARD_BRAKE_MS: settings.impact_guard_brake_ms,
        dxl.GUARD_DECELERATION: settings.impact_guard_decel,
        dxl.GUARD_HOLD_MA: settings.impact_guard_i_hold_ma,
        dxl.GUARD_FAST_SPEED: settings.impact_guard_v_fast,
        dxl.GUARD_FAST_PWM: settings.impact_guard_pwm_fast,
    }
