"""Checks that robotd answers move, enable and stop, with calls that change nothing.

Each goes through the command's real handler, at the lowest priority, and a refusal counts as an
answer. The calls are those of the first release, so that a rollback can be checked too.
"""

from protocols import robot
from protocols.errors import Code, RpcError
from protocols.method import Method, P, R
from updater.robotd_client import RobotSocket


def probe_commands(robotd: RobotSocket) -> bool:
    """Raises RpcError if a command gets no answer. False if a driver kept `stop` from being tried.

    A zero twist takes no lease, and is refused while a driver holds one.
    """
    _ask(robotd, robot.MODE)
    legs_are_free = _ask(robotd, robot.MOVE, robot.Twist()).accepted
    # A new robotd starts disabled, so one that is enabled has already answered `enable`. It is
    # never sent `on: true`, which would stand the robot up if it had been relaxed in between.
    enabled = _ask(robotd, robot.POLICIES).enabled
    if not enabled:
        _ask(robotd, robot.ENABLE, robot.Enable(on=False))
    if (enabled and not legs_are_free) or not _ask(robotd, robot.SAFE_TO_RESTART).safe:
        return False
    _ask(robotd, robot.STOP)
    return True


def _ask(robotd: RobotSocket, method: Method[P, R], params: P | None = None) -> R:
    if (answer := robotd.ask(method, params)) is None:
        message = f"robotd answers robot.health, but not commands: {method.name} gets no answer"
        raise RpcError(Code.HEALTH_CHECK_FAILED, message)
    return answer
