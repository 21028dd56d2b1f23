"""Makes single calls to robotd, with a short timeout because robotd may be dead or frozen."""

from pathlib import Path

from ducklib.blocking_client import connect_unix
from protocols.base_models import NoParams
from protocols.errors import Code, RpcError
from protocols.method import Method, R

TIMEOUT_S = 2.0


class RobotSocket:
    def __init__(self, path: Path) -> None:
        self._path = path

    def ask(self, method: Method[NoParams, R]) -> R | None:
        """None if robotd is unreachable or busy, or has an internal error such as a dead worker."""
        try:
            with connect_unix(self._path, TIMEOUT_S) as robotd:
                result = robotd.call_json(method.name, b"{}", TIMEOUT_S)
        except OSError:
            return None
        except RpcError as error:
            if error.code in (Code.INTERNAL, Code.BUSY):
                return None
            raise
        return method.decode_result(result)
