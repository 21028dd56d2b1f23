"""Computes the answer to `robot.health` from the control actor's reports.

"Unhealthy" means that the software is at fault, and "degraded" that the hardware or its set-up is.
"""

from statistics import fmean

from actors.body.joints import JOINTS
from actors.robot.control_reports import StatusReport, TickReport
from actors.robot.settings import LoadedSettings
from actors.robot.thermal_and_battery import EMPTY_VOLTS, FULL_VOLTS
from protocols.health import Battery, ControlLoop, Health, Motors
from protocols.state import Limit

STARTING = "the control loop is starting"
LASTING_LIMITS = {Limit.THERMAL, Limit.BATTERY, Limit.HALT, Limit.SHUTDOWN}


def assess(
    tick: TickReport,
    status: StatusReport,
    probe_error: str | None,
    settings: LoadedSettings,
    now: float,
) -> Health:
    """`probe_error` is why the last test call through robotd's own socket got no answer."""
    age_s = now - tick.at
    unhealthy = status.gait_error or probe_error
    if age_s > settings.update_gate.stall_periods / settings.control.hz:
        unhealthy = f"the control loop has not ticked for {age_s:.1f} s"
    degraded = _hardware_fault(tick, status, settings)
    if not (unhealthy or degraded):  # Checked last, because a bus fault also slows the loop.
        unhealthy = _slow_loop(tick, settings)
    if settings.policy.enabled:
        degraded = degraded or status.why_no_policy or "; ".join(status.policy_fallbacks) or None
    if settings.ignored:
        degraded = degraded or f"a setting is ignored: {settings.ignored[0]}"
    return Health(
        healthy=not (unhealthy or degraded),
        degraded=True if degraded and not unhealthy else None,
        reason=unhealthy or degraded,
        battery=_battery(tick.volts) if tick.volts else None,
        motors=_motors(status.bus_status.temps_c) if status.bus_status.temps_c else None,
        control_loop=ControlLoop(
            target_hz=settings.control.hz,
            achieved_hz=tick.achieved_hz and round(tick.achieved_hz, 2),
            ticks=tick.ticks,
            missed=tick.missed,
            last_tick_age_ms=max(0, round(age_s * 1000)),
        ),
        bus=status.bus_status.bus,
        imu=status.bus_status.imu,
        limited_by=tuple(each for each in tick.limits if each in LASTING_LIMITS) or None,
    )


def _hardware_fault(tick: TickReport, status: StatusReport, settings: LoadedSettings) -> str | None:
    bus = status.bus_status.bus
    if faults := [str(fault) for fault in status.bus_status.faults if fault.disabling]:
        return faults[0] + (f" (and {len(faults) - 1} more)" if faults[1:] else "")
    if bus.consecutive_errors >= settings.update_gate.max_consecutive_errors:
        return f"{bus.consecutive_errors} bus reads in a row have failed: check the cables"
    if tick.sample is None and bus.startup_failures:
        return "the servo bus has not come up: check the battery and the cables"
    return None


def _slow_loop(tick: TickReport, settings: LoadedSettings) -> str | None:
    if tick.sample is None or tick.achieved_hz is None:
        return STARTING
    if tick.achieved_hz < settings.update_gate.min_achieved_hz:
        return f"the control loop runs at {tick.achieved_hz:.1f} Hz of {settings.control.hz:g}"
    return None


def _battery(volts: float) -> Battery:
    charge = min(max((volts - EMPTY_VOLTS) / (FULL_VOLTS - EMPTY_VOLTS), 0.0), 1.0)
    return Battery(volts=round(volts, 2), percent=round(charge * 100))


def _motors(temps_c: tuple[float | None, ...]) -> Motors:
    pairs = zip(JOINTS, temps_c, strict=True)
    by_joint = {joint.name: temp_c for joint, temp_c in pairs if temp_c is not None}
    hottest = max(by_joint, key=lambda name: by_joint[name])
    return Motors(
        hottest=hottest,
        max_c=by_joint[hottest],
        hottest_c=by_joint[hottest],
        mean_c=round(fmean(by_joint.values()), 1),
        temps_c=by_joint,
    )
