"""Makes single calls to robotd, each with a timeout because robotd may be dead or frozen."""

from pathlib import Path

from ducklib.blocking_client import connect_unix
from protocols import policy_choice, robot, session
from protocols.errors import Code, RpcError
from protocols.method import Method, P, R
from protocols.rpc_client_core import ignoring_unknown_method
from protocols.via_and_priority import Priority

TIMEOUT_S = 2.0
PEER = session.Peer(rank=Priority.FLOCK, name="the update's health check")
"""The lowest priority, so that a command from the updater never takes the legs from a driver."""


class RobotSocket:
    def __init__(self, path: Path) -> None:
        self._path = path

    def ask(self, method: Method[P, R], params: P | None = None) -> R | None:
        """None if robotd is unreachable or busy, or has an internal error such as a dead worker."""
        try:
            with connect_unix(self._path, TIMEOUT_S) as robotd:
                if method.result is robot.CommandResult:
                    with ignoring_unknown_method():
                        robotd.call(session.DECLARE, PEER, timeout_s=TIMEOUT_S)
                result = robotd.call_json(method.name, method.encode_params(params), TIMEOUT_S)
        except OSError:
            return None
        except RpcError as error:
            if error.code in (Code.INTERNAL, Code.BUSY):
                return None
            raise
        return method.decode_result(result)

    def reload_policies(self) -> robot.CommandResult | None:
        """None if robotd is not running. Raises RpcError if it dies or hangs during the call."""
        try:
            robotd = connect_unix(self._path, TIMEOUT_S)
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        except OSError as error:
            raise RpcError(Code.INTERNAL, f"cannot reach robotd: {error}") from None
        with robotd:
            return robotd.call(policy_choice.RELOAD)
