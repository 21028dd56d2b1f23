"""The first code in a behaviour's process: it sets limits, runs the program, and reports its end.

Its one argument is the behaviour's folder.
"""

import contextlib
import io
import os
import runpy
import signal
import sys
import threading
import time
import traceback
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import cast

from protocols import behaviour as api
from protocols.behaviour import MAX_REASON_LENGTH, Ending, Fail
from protocols.errors import RpcError, UnreachableError
from protocols.robot import Refusal
from protocols.state import GoalEnd
from robotctl import behaviour
from robotctl.behaviour import limits
from robotctl.client import Robot

_TEMPORARY_CAUSES = {*Refusal, GoalEnd.TAKEN_OVER, GoalEnd.DEADMAN} - {
    Refusal.UNSUPPORTED,
    Refusal.NO_CONSENT,
    Refusal.BUSY,
}
"""The causes that come from the robot's state, and are no fault of the program."""


def main(folder: Path) -> int:
    cast(io.TextIOWrapper, sys.stdout).reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    launch = api.Launch()
    with Robot() as robot:
        while launch.program is None:
            launch = robot.call(api.BEGIN)
    program = folder / launch.program
    behaviour.index = launch.index
    behaviour.count = launch.count
    sys.argv = [str(program)]
    sys.path.insert(0, str(program.parent))
    threading.excepthook = partial(_on_thread_error, program.parent)
    limits.apply()
    if launch.at_ns is not None:
        time.sleep(max(0, launch.at_ns - time.monotonic_ns()) / 1e9)
    try:
        runpy.run_path(str(program), run_name="__main__")
    except SystemExit as exiting:
        if isinstance(exiting.code, str):
            _report(Fail(cause=Ending.CRASHED, reason=exiting.code[:MAX_REASON_LENGTH]))
        raise
    except BaseException as error:
        _on_error(error, program.parent)
    return 0


def _on_thread_error(folder: Path, failure: threading.ExceptHookArgs) -> None:
    if failure.exc_value and not isinstance(failure.exc_value, SystemExit):
        _on_error(failure.exc_value, folder)


def _on_error(error: BaseException, folder: Path) -> None:
    limits.lift_memory_limit()
    frames = _skip_runner_frames(error.__traceback__, folder)
    cause = _cause(error)
    label = "interrupted" if cause is Ending.INTERRUPTED else type(error).__name__
    last_line = " ".join(f"{label}: {error}".split()).removesuffix(":")
    own = [each for each in traceback.extract_tb(frames) if each.filename.startswith(str(folder))]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    reason = last_line[: MAX_REASON_LENGTH - len(place)] + place
    if cause is Ending.INTERRUPTED:  # The program has no fault to trace.
        print(reason, file=sys.stderr)
    else:
        traceback.print_exception(type(error), error, frames)
    _report(Fail(cause=cause, reason=reason.encode(errors="replace").decode()))
    sys.stdout.flush()
    os._exit(1)  # The program's other threads must not keep it running.


def _skip_runner_frames(frames: TracebackType | None, folder: Path) -> TracebackType | None:
    while frames and not frames.tb_frame.f_code.co_filename.startswith(str(folder)):
        frames = frames.tb_next
    return frames


def _cause(error: BaseException) -> Ending:
    if isinstance(error, MemoryError):
        return Ending.OUT_OF_MEMORY
    if isinstance(error, limits.Spinning):
        return Ending.SPINNING
    is_temporary = isinstance(error, RpcError) and error.cause in _TEMPORARY_CAUSES
    lost_robotd = isinstance(error, UnreachableError) and "robotd" in error.message
    return Ending.INTERRUPTED if is_temporary or lost_robotd else Ending.CRASHED


def _report(failure: Fail) -> None:
    with contextlib.suppress(RpcError), Robot() as robot:
        robot.call(api.FAIL, failure)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
