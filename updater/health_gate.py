"""Asks robotd if it is safe to restart before an update, and if it is healthy after one."""

import contextlib

from protocols import robot
from protocols.errors import Code, RpcError
from protocols.release import CURRENT
from protocols.update import Phase
from updater.component import InstalledComponent
from updater.robotd_client import RobotSocket
from updater.run_log import RunLog
from updater.subprocesses import run_program

POLL_S = 0.5


def check_restartable(robotd: RobotSocket, *, interrupt_sessions: bool) -> None:
    """Raise RpcError if a restart is unsafe.

    A restart is allowed while robotd is down, because the update may be what repairs robotd.
    """
    session = None
    with contextlib.suppress(RpcError):
        session = None if interrupt_sessions else robotd.ask(robot.REMOTE_SESSION)
    if session and session.active:
        message = "a remote session is open: wait for it to end, or use --interrupt-sessions"
        raise RpcError(Code.PREFLIGHT_FAILED, message)
    try:
        safety = robotd.ask(robot.SAFE_TO_RESTART)
    except RpcError as error:
        message = f"cannot tell whether robotd is safe to restart: {error.message}"
        raise RpcError(Code.PREFLIGHT_FAILED, message) from None
    if safety and not safety.safe:
        message = f"the robot is not safe to restart: {safety.reason or 'it is moving'}"
        raise RpcError(Code.PREFLIGHT_FAILED, message)


def probe(component: InstalledComponent, robotd: RobotSocket) -> tuple[bool, str | None]:
    """Check the live release once. Returns whether it passes, and what is wrong, if anything."""
    config = component.config.health
    if config.probe == "socket":
        try:
            return _probe_robotd(component, robotd)
        except RpcError as error:
            return False, error.message
    if config.probe == "command" and config.program:
        command = [str(component.store.folder / CURRENT / config.program), *config.args]
        failure = run_program(command, config.timeout, component.root_variable()).failure
        return not failure, failure and f"{config.program} {failure}"
    return True, None


def _probe_robotd(component: InstalledComponent, robotd: RobotSocket) -> tuple[bool, str | None]:
    current = component.store.current
    if (running := component.store.running(component.layout).get("robotd", current)) != current:
        return False, f"robotd still runs {running}"
    if (health := robotd.ask(robot.HEALTH)) is None:
        return False, "robotd does not answer"
    if not health.healthy and not health.degraded:
        return False, f"robotd is unhealthy: {health.reason or 'it gives no reason'}"
    # A degraded robot passes, because the fault is in its hardware or set-up, not in the release.
    # A broken release could also report `degraded`, so check that robotd answers an ordinary call.
    if robotd.ask(robot.MODE) is None:
        return False, "robotd answers robot.health, but not commands"
    return True, None if health.healthy else f"degraded: {health.reason}"


def wait_until_healthy(run: RunLog) -> str | None:
    """Probe the live release until it passes. Returns the reason if it does not pass in time."""
    run.enter(Phase.HEALTH_GATE)
    timeout_s = run.component.config.health.timeout
    deadline = run.env.clock() + timeout_s
    while True:
        passed, detail = probe(run.component, run.env.robotd)
        if passed or run.env.clock() >= deadline:
            run.event("health", passed=passed, detail=detail)
            return None if passed else f"not healthy within {timeout_s:g} s: {detail}"
        run.report_progress()
        run.env.sleep(POLL_S)
