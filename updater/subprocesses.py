"""Runs an external program with a timeout, and keeps the end of its output."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

MAX_OUTPUT_BYTES = 8 * 1024
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_POLL_S = 0.1


@dataclass(frozen=True)
class ProgramResult:
    exit_code: int | None
    output: str
    """The last MAX_OUTPUT_BYTES of stdout and stderr, which usually show the cause of a failure."""
    failure: str | None


def run_program(
    command: Sequence[str | Path],
    timeout_s: float,
    variables: Mapping[str, str] | None = None,
    folder: Path | None = None,
) -> ProgramResult:
    """Run a program with only PATH and `variables` in its environment.

    Our own environment is withheld, as it holds the GitHub token and systemd's notification socket.
    """
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={"PATH": PATH, **(variables or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        return ProgramResult(None, "", f"cannot be run: {error.strerror}")
    with process:
        deadline = time.monotonic() + timeout_s
        output = _read_output(process, deadline).decode(errors="replace")
        try:
            code = process.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            return ProgramResult(None, output, f"did not finish within {timeout_s:g} s")
    last_line = output.strip().rpartition("\n")[2][-300:]
    failure = f"exited with status {code}" + (f": {last_line}" if last_line else "")
    return ProgramResult(code, output, failure if code else None)


def _read_output(process: subprocess.Popen[bytes], deadline: float) -> bytes:
    assert process.stdout is not None
    pipe = process.stdout.fileno()
    output = b""
    while time.monotonic() < deadline:
        ended = process.poll() is not None
        if select.select([pipe], [], [], 0 if ended else _POLL_S)[0]:
            if not (chunk := os.read(pipe, 64 * 1024)):
                break
            output = (output + chunk)[-MAX_OUTPUT_BYTES:]
        if ended:  # Do not wait for end of file: a child of the program may keep the pipe open.
            break
    return output
