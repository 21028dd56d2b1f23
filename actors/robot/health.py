"""The health verdict. Unhealthy blames the release; degraded blames the board."""

from dataclasses import dataclass
from statistics import fmean

from actors.body.joints import JOINTS
from actors.robot.control_reports import SlowReport, TickReport
from actors.robot.monitors import charge_percent
from protocols.health import Battery, ControlLoop, Health, Motors
from protocols.robot_settings import RobotSettings
from protocols.state import Limit

_STANDING_LIMITS = {Limit.THERMAL, Limit.BATTERY, Limit.HALT, Limit.SHUTDOWN}


@dataclass(frozen=True)
class Evidence:
    tick: TickReport
    slow: SlowReport
    probe_failure: str | None
    """Why the last harmless command sent through the socket got no answer."""
    now: float


def assess(evidence: Evidence, settings: RobotSettings) -> Health:
    tick, condition = evidence.tick, evidence.slow.condition
    broken = _broken_release(evidence, settings)
    board = _faulty_board(evidence, settings)
    # A bus that times out slows the loop, so the rate counts only on a sound one.
    unhealthy = broken or (None if board else _short_of_pace(tick, settings))
    degraded = None if unhealthy else board or _missing_policy(evidence.slow, settings)
    volts = tick.volts
    return Health(
        healthy=not (unhealthy or degraded),
        degraded=True if degraded else None,
        reason=unhealthy or degraded,
        battery=Battery(volts=round(volts, 2), percent=round(charge_percent(volts)))
        if volts
        else None,
        motors=_motors(condition.temps_c) if condition.temps_c else None,
        control_loop=ControlLoop(
            target_hz=settings.control.hz,
            achieved_hz=tick.achieved_hz and round(tick.achieved_hz, 2),
            ticks=tick.ticks,
            missed=tick.missed,
            last_tick_age_ms=max(0, round((evidence.now - tick.at) * 1000)),
        ),
        bus=condition.bus,
        imu=condition.imu,
        limited_by=tuple(limit for limit in tick.limits if limit in _STANDING_LIMITS) or None,
    )


def _broken_release(evidence: Evidence, settings: RobotSettings) -> str | None:
    age_s = evidence.now - evidence.tick.at
    if age_s > settings.update_gate.stall_periods / settings.control.hz:
        return f"the control loop has not ticked for {age_s:.1f} s"
    return evidence.slow.policy_problem or evidence.probe_failure


def _faulty_board(evidence: Evidence, settings: RobotSettings) -> str | None:
    condition = evidence.slow.condition
    if faults := [str(fault) for fault in condition.faults if fault.disabling]:
        return faults[0] + (f" (and {len(faults) - 1} more)" if faults[1:] else "")
    if condition.bus.consecutive_errors >= settings.update_gate.max_consecutive_errors:
        return (
            f"{condition.bus.consecutive_errors} bus reads in a row have failed: check the cables"
        )
    if evidence.tick.sample is None and condition.bus.startup_failures:
        return "the servo bus has not come up: check the battery and the cables"
    return None


def _short_of_pace(tick: TickReport, settings: RobotSettings) -> str | None:
    if tick.sample is None or tick.achieved_hz is None:
        return "the control loop is starting"
    if tick.achieved_hz < settings.update_gate.min_achieved_hz:
        return f"the control loop runs at {tick.achieved_hz:.1f} Hz of {settings.control.hz:g}"
    return None


def _missing_policy(slow: SlowReport, settings: RobotSettings) -> str | None:
    if not settings.policy.enabled:
        return None
    return slow.policy_unavailable or "; ".join(slow.policy_fallbacks) or None


def _motors(temps_c: tuple[float, ...]) -> Motors:
    by_joint = {joint.name: temp_c for joint, temp_c in zip(JOINTS, temps_c, strict=True)}
    hottest = max(by_joint, key=lambda name: by_joint[name])
    return Motors(
        hottest=hottest,
        max_c=by_joint[hottest],
        hottest_c=by_joint[hottest],
        mean_c=round(fmean(temps_c), 1),
        temps_c=by_joint,
    )
