"""Runs another program, for a bounded time, keeping a bounded part of what it prints."""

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
class Finished:
    exit_code: int | None
    output: str
    """The end of it, where the cause of a failure usually is."""
    failure: str | None


def run_program(
    command: Sequence[str | Path],
    timeout_s: float,
    variables: Mapping[str, str] | None = None,
    folder: Path | None = None,
) -> Finished:
    """It sees none of our environment, which holds a token and systemd's notification socket."""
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
        return Finished(None, "", f"cannot be run: {error.strerror}")
    with process:
        deadline = time.monotonic() + timeout_s
        output = _collect(process, deadline).decode(errors="replace")
        try:
            code = process.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            return Finished(None, output, f"did not finish within {timeout_s:g} s")
    last_line = output.strip().rpartition("\n")[2][-300:]
    failure = f"exited with status {code}" + (f": {last_line}" if last_line else "")
    return Finished(code, output, failure if code else None)


def _collect(process: subprocess.Popen[bytes], deadline: float) -> bytes:
    assert process.stdout is not None
    pipe, output = process.stdout.fileno(), b""
    while time.monotonic() < deadline:
        ended = process.poll() is not None
        if select.select([pipe], [], [], 0 if ended else _POLL_S)[0]:
            if not (chunk := os.read(pipe, 64 * 1024)):
                break
            output = (output + chunk)[-MAX_OUTPUT_BYTES:]
        if ended:  # Something that it left running may hold the pipe open for good.
            break
    return output
