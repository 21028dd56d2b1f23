"""The two questions for robotd: may it be restarted, and is the release that it runs good?"""

import contextlib

from protocols import robot
from protocols.errors import Code, RpcError
from protocols.release import CURRENT
from protocols.update import Phase
from updater.component import InstalledComponent
from updater.environment import RobotdQueries
from updater.release_checks import root_variable
from updater.run_log import RunLog
from updater.subprocesses import run_program

POLL_S = 0.5


def check_restartable(robotd: RobotdQueries, *, interrupt_sessions: bool) -> None:
    """Silence passes: a robot that cannot answer is the one that most needs an update."""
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


def probe(ledger: InstalledComponent, robotd: RobotdQueries) -> tuple[bool, str | None]:
    """One look at the live release: whether it passes, and anything that is wrong."""
    config, live = ledger.config.health, ledger.store.folder / CURRENT
    if config.probe == "socket":
        try:
            return _ask(ledger, robotd)
        except RpcError as error:
            return False, error.message
    if config.probe == "command" and config.program:
        variables = root_variable(ledger)
        finished = run_program([live / config.program, *config.args], config.timeout, variables)
        return not finished.failure, finished.failure and f"{config.program} {finished.failure}"
    return True, None


def _ask(ledger: InstalledComponent, robotd: RobotdQueries) -> tuple[bool, str | None]:
    current = ledger.store.current
    if (running := ledger.store.running(ledger.layout).get("robotd", current)) != current:
        return False, f"robotd still runs {running}"
    if (health := robotd.ask(robot.HEALTH)) is None:
        return False, "robotd does not answer"
    if not health.healthy and not health.degraded:
        return False, f"robotd is unhealthy: {health.reason or 'it gives no reason'}"
    # `degraded` blames the board, and so could hide a release that hangs on every command.
    if robotd.ask(robot.MODE) is None:
        return False, "robotd answers robot.health, but not commands"
    return True, None if health.healthy else f"degraded: {health.reason}"


def await_health(run: RunLog) -> str | None:
    """Why the live release fails the gate, if it does."""
    run.enter(Phase.HEALTH_GATE)
    around, timeout_s = run.around, run.ledger.config.health.timeout
    deadline = around.clock() + timeout_s
    while True:
        passed, detail = probe(run.ledger, around.robot)
        if passed or around.clock() >= deadline:
            run.event("health", passed=passed, detail=detail)
            return None if passed else f"not healthy within {timeout_s:g} s: {detail}"
        run.advance(0, None)
        around.sleep(POLL_S)
