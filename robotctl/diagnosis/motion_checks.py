"""Checks robotd's health report: the control loop, servo bus, servos, IMU and battery."""

from collections.abc import Iterator

from actors.body.joints import IMU_ID, JOINTS, Joint
from actors.robot.bus.fault_text import BUS
from actors.robot.thermal_and_battery import EMPTY_VOLTS, FULL_VOLTS
from protocols.errors import RpcError
from protocols.health import Health
from protocols.robot import Policies
from protocols.robot_settings import SafetySettings
from protocols.state import Limit, State
from robotctl.diagnosis.finding import Finding, fail, ok, unchecked, warn

IMU = f"the IMU (device {IMU_ID})"
BATTERY = "the battery"
LOW_BATTERY_PERCENT = 20
HIGHEST_VOLTS = FULL_VOLTS + 0.4
TOLERATED_ERROR_SHARE = 0.001
TOLERATED_ERRORS_IN_A_ROW = 3

_LOOP = "the control loop"
_ROBOT = "the robot"


def examine(
    health: Health | RpcError,
    state: State | RpcError,
    policies: Policies | RpcError,
    safety: SafetySettings,
) -> Iterator[Finding]:
    if isinstance(health, Health):
        yield _loop(health)
    if isinstance(health, RpcError) or _is_stalled(health):
        yield from (unchecked(part, "robotd") for part in (BUS, "the servos", IMU, BATTERY))
        return
    yield from _robot_state(health, state, policies)
    findings = [
        (fail if fault.disabling else warn)(fault.part, fault.cause, fault.next_step)
        for fault in health.faults or ()
    ]
    yield from findings
    if len(health.bus.missing or ()) == len(JOINTS):
        yield from (unchecked(part, BUS) for part in ("the servos", IMU, BATTERY))
        return
    faulty_parts = {finding.part for finding in findings}
    if "every servo" in faulty_parts:
        faulty_parts.update(map(str, JOINTS))
    for finding in (_bus(health), *_servos(health, safety), _imu(health), _battery(health)):
        if finding.next_step or finding.part not in faulty_parts:
            yield finding


def _is_stalled(health: Health) -> bool:
    """While the control loop is stalled, the hardware readings in `health` are stale."""
    return health.control_loop is None or health.control_loop.last_tick_age_ms > 2000


def _loop(health: Health) -> Finding:
    loop = health.control_loop
    if not health.healthy and not health.degraded:
        next_step = 'if it lasts, run "robotctl system logs robotd", or "robotctl update rollback"'
        return fail(_LOOP, f"is unhealthy: {health.reason}", next_step)
    has_faulty_part = any(fault.disabling for fault in health.faults or ())
    if health.degraded and not has_faulty_part:
        cause, _, advice = (health.reason or "").rpartition(": ")
        return fail(_LOOP, f"is degraded: {cause or advice}", advice if cause else "see its log")
    if loop is None or loop.achieved_hz is None or _is_stalled(health):
        return warn(_LOOP, "is not ticking steadily yet", "run this again in a moment")
    return ok(_LOOP, f"runs at {loop.achieved_hz:.1f} Hz of {loop.target_hz:g}")


def _robot_state(
    health: Health, state: State | RpcError, policies: Policies | RpcError
) -> Iterator[Finding]:
    if Limit.HALT in (health.limited_by or ()):
        by = f" by {state.halted_by}" if isinstance(state, State) and state.halted_by else ""
        yield warn(_ROBOT, f"is halted{by}", 'when it is safe, run "robotctl robot resume"')
    if isinstance(state, State) and state.safety.fallen:
        yield warn(_ROBOT, "has fallen", 'give it room, then run "robotctl robot enable"')
    elif isinstance(policies, Policies) and not policies.enabled:
        yield ok(_ROBOT, 'is not enabled, and will not walk until "robotctl robot enable"')


def _bus(health: Health) -> Finding:
    bus = health.bus
    ticks = health.control_loop.ticks if health.control_loop else 0
    errors = max(0, (bus.errors or 0) - bus.startup_failures)
    gap = bus.longest_gap or 0
    if not errors:
        return ok(BUS, "has lost no read")
    says = f"has had {errors} lost or damaged reads in {ticks} ticks, at worst {gap} in a row"
    if gap > TOLERATED_ERRORS_IN_A_ROW or errors > TOLERATED_ERROR_SHARE * ticks:
        return warn(BUS, says, "if the count still grows, check the bus cable and its connectors")
    return ok(BUS, says)


def _servos(health: Health, safety: SafetySettings) -> Iterator[Finding]:
    temps_c = (health.motors and health.motors.temps_c) or {}
    for joint in JOINTS:
        problems = list(_servo_problems(joint, temps_c.get(joint.name), health, safety))
        reading = f", at {temps_c[joint.name]:.0f} C" if joint.name in temps_c else ""
        yield from problems or [ok(str(joint), f"answers{reading}")]


def _servo_problems(
    joint: Joint, temp_c: float | None, health: Health, safety: SafetySettings
) -> Iterator[Finding]:
    part = str(joint)
    if temp_c is not None and temp_c >= safety.thermal_slow_c:
        level = fail if temp_c >= safety.thermal_sit_c else warn
        cooled_c = safety.thermal_slow_c - safety.thermal_hysteresis_c
        next_step = f"let it cool below {cooled_c:g} C, and see that the joint turns freely"
        yield level(part, f"is too hot, at {temp_c:.0f} C", next_step)
    if joint.servo_id in (health.bus.old_firmware or ()):
        next_step = "stop robotd, and update the servo's firmware to 46 or later"
        yield warn(part, "has old firmware, which slows every read of the bus", next_step)
    if joint.servo_id in (health.bus.adopted or ()):
        next_step = "before it walks, check that the horn is on at the old servo's angle"
        yield warn(part, "is a factory-fresh servo that has been adopted", next_step)


def _imu(health: Health) -> Finding:
    if health.imu and health.imu.ready:
        repeats = health.imu.stale_blocks
        return ok(IMU, f"is ready, and has repeated {repeats} samples" if repeats else "is ready")
    if any(fault.disabling for fault in health.faults or ()):
        return ok(IMU, "answers")
    return warn(IMU, "is not ready yet", "run this again in a moment")


def _battery(health: Health) -> Finding:
    if (battery := health.battery) is None:
        return unchecked(BATTERY, BUS)
    reading = f"{battery.volts:.2f} V"
    if battery.volts <= EMPTY_VOLTS or Limit.BATTERY in (health.limited_by or ()):
        return fail(BATTERY, f"is empty, at {reading}", "charge it")
    if battery.volts > HIGHEST_VOLTS:
        return fail(BATTERY, f"is over its voltage, at {reading}", "switch off; check the supply")
    if battery.percent < LOW_BATTERY_PERCENT:
        return warn(BATTERY, f"is low, at {battery.percent:.0f}% and {reading}", "charge it soon")
    return ok(BATTERY, f"is at {battery.percent:.0f}%, {reading}")
