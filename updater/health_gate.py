"""Asks robotd if it is safe to restart before an update, and if it is healthy after one."""

import contextlib
from collections.abc import Collection

from protocols import robot
from protocols.errors import Code, RpcError
from protocols.release import CURRENT
from protocols.update import Phase
from updater import faults
from updater.command_probe import probe_commands
from updater.component import InstalledComponent
from updater.faults import TrialFault
from updater.robotd_client import RobotSocket
from updater.run_log import RunLog
from updater.subprocesses import run_program

POLL_S = 0.5
_STOP_NOT_TRIED = TrialFault("robot.stop was not tried, because the robot was being driven")


def check_restartable(robotd: RobotSocket, *, interrupt_sessions: bool) -> None:
    """Raise RpcError if a restart is unsafe.

    A restart is allowed while robotd is down, because the update may be what repairs robotd.
    """
    session = None
    with contextlib.suppress(RpcError):
        session = None if interrupt_sessions else robotd.ask(robot.REMOTE_SESSION)
    if session and session.active:
        message = "a remote session is open: wait for it to end, or use --interrupt-sessions"
        raise RpcError(Code.SESSION_ACTIVE, message)
    try:
        safety = robotd.ask(robot.SAFE_TO_RESTART)
    except RpcError as error:
        message = f"cannot tell whether robotd is safe to restart: {error.message}"
        raise RpcError(Code.PREFLIGHT_FAILED, message) from None
    if safety and not safety.safe:
        message = f"the robot is not safe to restart: {safety.reason or 'it is moving'}"
        raise RpcError(Code.PREFLIGHT_FAILED, message)


def degraded_now(run: RunLog) -> frozenset[str] | None:
    """The parts that the robot lacks under the live release. None if robotd cannot say."""
    if run.component.config.health.probe != "socket":
        return frozenset()
    robotd = run.env.robotd
    with contextlib.suppress(RpcError), run.waiting():
        health = robotd.ask(robot.HEALTH)
        if health and health.healthy:
            return frozenset()
        if health and health.degraded:
            return faults.degraded_parts(health, robotd.ask(robot.POLICIES))
    return None


def is_working(component: InstalledComponent, robotd: RobotSocket) -> bool:
    """Whether the live release passes one probe. With nothing to compare, it may be degraded."""
    return not any(faults.HEALTH in fault.parts for fault in _probe(component, robotd))


def wait_until_healthy(run: RunLog, excused: Collection[str]) -> TrialFault | None:
    """Probe the live release until only `excused` parts fail, or return why time ran out."""
    if not run.rolling_back:
        run.enter(Phase.HEALTH_GATE)
    timeout_s = run.component.config.health.timeout
    deadline = run.env.clock() + timeout_s
    while True:
        with run.waiting():
            found = _probe(run.component, run.env.robotd)
        new = [fault for fault in found if fault.parts and not fault.is_within(excused)]
        if not (new or _STOP_NOT_TRIED in found) or run.env.clock() >= deadline:
            break
        run.report_progress()
        run.env.sleep(POLL_S)
    run.event("health", passed=not new, detail="; ".join(each.reason for each in found) or None)
    if new:
        return TrialFault(f"not healthy within {timeout_s:g} s: {new[0].reason}", new[0].parts)
    run.warnings += [fault.reason for fault in found]
    return None


def _probe(component: InstalledComponent, robotd: RobotSocket) -> list[TrialFault]:
    """Check the live release once. A fault with no parts is only worth a warning."""
    config = component.config.health
    if config.probe == "socket":
        try:
            return _probe_robotd(component, robotd)
        except RpcError as error:
            return [_unhealthy(error.message)]
    if config.probe == "command" and config.program:
        command = [str(component.store.folder / CURRENT / config.program), *config.args]
        if failure := run_program(command, config.timeout, component.root_variable()).failure:
            return [_unhealthy(f"{config.program} {failure}")]
    return []


def _probe_robotd(component: InstalledComponent, robotd: RobotSocket) -> list[TrialFault]:
    current = component.store.current
    if (running := component.store.running(component.layout).get("robotd", current)) != current:
        return [_unhealthy(f"robotd still runs {running}")]
    if (health := robotd.ask(robot.HEALTH)) is None:
        return [_unhealthy("robotd does not answer")]
    if not health.healthy and not health.degraded:
        return [_unhealthy(f"robotd is unhealthy: {health.reason or 'it gives no reason'}")]
    found = []
    if not health.healthy:
        parts = faults.degraded_parts(health, robotd.ask(robot.POLICIES))
        found.append(TrialFault(f"the robot is degraded: {health.reason}", parts))
    if not probe_commands(robotd):
        found.append(_STOP_NOT_TRIED)
    return found


def _unhealthy(reason: str) -> TrialFault:
    return TrialFault(reason, frozenset({faults.HEALTH}))
