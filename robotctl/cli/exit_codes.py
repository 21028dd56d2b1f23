"""Maps errors to robotctl's exit codes, which match those of the Microduck's original software."""

import sys
from enum import IntEnum
from typing import NoReturn

from pydantic import ValidationError

from protocols.base_models import explain
from protocols.errors import Code, RpcError, UnreachableError
from robotctl.cli.output import show
from robotctl.errors import AddressError, RefusedError, SoundFileError


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    UNREACHABLE = 3
    BUSY = 4
    REFUSED = 5
    DENIED = 6


class CommandError(Exception):
    """Ends a command with this message on stderr."""

    def __init__(self, message: str, status: Exit = Exit.FAILED) -> None:
        super().__init__(message)
        self.status = status


def refuse(result: object, as_json: bool, message: str, status: Exit = Exit.REFUSED) -> NoReturn:
    """End a command with an error. With `--json`, print the robot's result first."""
    show(result, as_json, ())
    raise CommandError(message, status)


_BY_CODE: dict[int, Exit] = {
    Code.INVALID_PARAMS: Exit.USAGE,
    Code.BUSY: Exit.BUSY,
    Code.PROTOCOL_MISMATCH: Exit.USAGE,
    Code.PREFLIGHT_FAILED: Exit.REFUSED,
    Code.VERIFICATION_FAILED: Exit.REFUSED,
    Code.INCOMPATIBLE: Exit.REFUSED,
    Code.NOT_INSTALLED: Exit.REFUSED,
    Code.WOULD_DOWNGRADE: Exit.REFUSED,
    Code.ARCHIVE_TOO_LARGE: Exit.REFUSED,
    Code.PERMISSION_DENIED: Exit.DENIED,
    Code.SESSION_ACTIVE: Exit.REFUSED,
}


def exit_for(error: RpcError) -> Exit:
    unlisted = Exit.UNREACHABLE if isinstance(error, UnreachableError) else Exit.FAILED
    return _BY_CODE.get(error.code, unlisted)


def diagnose(error: Exception) -> tuple[str, Exit] | None:
    """The message and exit code for an error, or None for one that is a bug."""
    from protocols.file_parsing import DocumentError  # Imported late, to keep start-up fast.

    match error:
        case CommandError():
            return str(error), error.status
        case RefusedError():
            return f"refused: {error.message}", Exit.REFUSED
        case RpcError():
            return error.message, exit_for(error)
        case ValidationError():
            return explain(error), Exit.USAGE
        case AddressError() | SoundFileError():
            return str(error), Exit.USAGE
        case DocumentError():
            return str(error), Exit.FAILED
        case ModuleNotFoundError(name="minisign" | "zstandard"):
            return "this needs the release extra: pip install 'ducktroupe[release]'", Exit.FAILED
        case ModuleNotFoundError() if sys.platform != "linux":
            advice = "run it on the robot, or on Linux, such as in WSL"
            return f"this needs {error.name}, which this system lacks: {advice}", Exit.FAILED
        case OSError():
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            return message, Exit.DENIED if isinstance(error, PermissionError) else Exit.FAILED
    return None
