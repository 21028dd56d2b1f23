"""`robotctl health`: summarises the state of the hardware and the software."""

import time
from collections.abc import Iterator

import typer

from protocols import robot, update
from protocols.errors import RpcError
from protocols.health import Health
from robotctl.cli.exit_codes import Exit, exit_for
from robotctl.cli.output import Json, ago, columns, show
from robotctl.cli.target import call

Row = tuple[str, str]


def command(as_json: Json = False) -> None:
    """Show the state of the hardware and software. Exits 5 if unhealthy, 3 if robotd is down."""
    report = dict[str, object](robot=None, robot_error=None, software=None, software_error=None)
    rows: list[Row] = []
    try:
        health = call(robot.HEALTH)
        report["robot"] = health
        rows += _hardware(health)
        status = Exit.OK if health.healthy else Exit.REFUSED
    except RpcError as error:
        report["robot_error"] = error.message
        rows.append(("robot", f"UNKNOWN: {error.message}"))
        status = exit_for(error)
    try:
        components = call(update.STATUS)
        report["software"] = components
        rows += [row for component in components for row in _software(component, time.time())]
    except RpcError as error:
        report["software_error"] = error.message
        rows.append(("software", f"unknown: {error.message}"))
    show({"healthy": status == Exit.OK, **report}, as_json, columns(rows))
    raise typer.Exit(status)


def verdict(health: Health) -> str:
    word = "healthy" if health.healthy else "DEGRADED" if health.degraded else "UNHEALTHY"
    return f"{word}: {health.reason}" if health.reason else word


def _hardware(health: Health) -> Iterator[Row]:
    yield "robot", verdict(health)
    for fault in health.faults or ():
        if str(fault) not in (health.reason or ""):
            yield "fault", str(fault)
    for warning in health.warnings or ():
        yield "warning", warning
    if health.limited_by:
        yield "limited by", ", ".join(health.limited_by)
    if loop := health.control_loop:
        rate = "starting" if loop.achieved_hz is None else f"{loop.achieved_hz:.1f} Hz"
        yield "loop", f"{rate} of {loop.target_hz:g}, {loop.missed} of {loop.ticks} ticks missed"
    if battery := health.battery:
        yield "battery", f"{battery.percent:.0f}%, {battery.volts:.2f} V"
    if motors := health.motors:
        yield "motors", f"{motors.mean_c:.0f} C on average, {motors.hottest} {motors.max_c:.0f} C"
    yield from _electronics(health)


def _electronics(health: Health) -> Iterator[Row]:
    bus = health.bus
    problems = {
        "servos missing": " ".join(map(str, bus.missing or ())),
        "failed starts": bus.startup_failures,
        "failed reads in a row": bus.consecutive_errors,
        "failed reads in all": bus.errors,
    }
    yield "bus", ", ".join(f"{what}: {n}" for what, n in problems.items() if n) or "no errors"
    if imu := health.imu:
        yield "imu", "missing" if imu.missing else "ready" if imu.ready else "not ready"
    if health.cpu_temp_c is not None:
        yield "cpu", f"{health.cpu_temp_c:.0f} C"
    if (throttle := health.cpu_throttle) and throttle.level:
        yield "cpu", f"throttled to {throttle.khz // 1000} of {throttle.max_khz // 1000} MHz"
    if health.depth_guard:
        yield "depth guard", health.depth_guard


def _software(status: update.Status, now: float) -> Iterator[Row]:
    summary = f"{status.component} {status.installed or 'has no release installed'}"
    if status.pinned:
        summary += f", pinned to {status.pinned}"
    if status.phase != update.Phase.IDLE:
        summary += f", updating ({status.phase})"
    yield "software", summary
    if last := status.last_attempt:
        outcome = last.outcome.kind.replace("_", " ")
        reason = f": {last.outcome.reason}" if last.outcome.reason else ""
        change = f"{last.from_ or 'nothing'} to {last.to or 'an unknown version'}"
        yield "last update", f"{change}, {ago(now - last.at)}, {outcome}{reason}"
    checked = "never" if status.last_checked is None else ago(now - status.last_checked)
    if (attempt := status.last_check_attempt) and attempt.error:
        checked = f"failed {ago(now - attempt.at)} (last good: {checked}): {attempt.error}"
    yield "last check", checked
    if status.settings_error:
        yield "settings", status.settings_error
