"""JSON-RPC error codes: the standard ones, then the robot's."""

from enum import IntEnum
from typing import Self


class Code(IntEnum):
    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL = -32603
    BUSY = 1
    UNKNOWN_COMPONENT = 2
    PROTOCOL_MISMATCH = 3
    PREFLIGHT_FAILED = 4
    NETWORK = 5
    VERIFICATION_FAILED = 6
    INCOMPATIBLE = 7
    HOOK_FAILED = 8
    HEALTH_CHECK_FAILED = 9
    ROLLBACK_FAILED = 10
    NOT_INSTALLED = 11
    WOULD_DOWNGRADE = 12
    ARCHIVE_TOO_LARGE = 13
    PERMISSION_DENIED = 14
    UNSUPPORTED = 15
    SESSION_ACTIVE = 16


class RpcError(Exception):
    """A call that failed. `code` is an int, as a newer peer may send codes that `Code` lacks.

    A refusal also has a `cause`, such as `"halted"`. On the wire it is `error.data.cause`.
    """

    def __init__(self, code: int, message: str, cause: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.cause = cause

    def __reduce__(self) -> tuple[type[Self], tuple[int, str, str | None]]:
        return type(self), (self.code, self.message, self.cause)


class UnreachableError(RpcError):
    """No answer came: the service could not be reached, went away mid-call or ran out of time."""
