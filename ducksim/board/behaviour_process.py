"""Runs a simulated duck's behaviour as a child process. Unlike a board's, it has no sandbox."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from actors.config.backends import BackendError
from actors.config.behaviours.store import folder_of
from actors.runtime.parent_death import die_with
from protocols.behaviour import Fail
from protocols.services import BEHAVIOUR_VARIABLE, ROOT_VARIABLE, Layout

STOP_TIMEOUT_S = 3.0
MAX_LOG_BYTES = 4 * 1024 * 1024
_POLL_S = 0.05


def state_folder(layout: Layout, name: str) -> Path:
    return layout.state / "behaviours" / name


def log_path(layout: Layout, name: str) -> Path:
    return layout.log(f"behaviour-{name}").with_suffix(".txt")


async def run(layout: Layout, name: str, stop: asyncio.Event) -> Fail | None:
    log = log_path(layout, name)
    try:
        process = _start(layout, name, log)
    except OSError as error:
        raise BackendError.because(f"cannot start it: {error}") from None

    def has_ended() -> bool:
        with contextlib.suppress(OSError):
            if log.stat().st_size > MAX_LOG_BYTES:
                os.truncate(log, 0)
        return process.poll() is not None

    try:
        await _until(lambda: has_ended() or stop.is_set())
        process.terminate()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(_until(has_ended), STOP_TIMEOUT_S)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    await _until(has_ended)
    return Fail.of_exit(process.returncode) if process.returncode else None


def _start(layout: Layout, name: str, log: Path) -> subprocess.Popen[bytes]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ROBOT_", "NOTIFY_"))}
    environment |= {BEHAVIOUR_VARIABLE: name, ROOT_VARIABLE: str(layout.root)}
    state = state_folder(layout, name)
    state.mkdir(parents=True, exist_ok=True)
    log.parent.mkdir(exist_ok=True)
    with log.open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-B", "-m", "robotctl.behaviour", folder_of(layout, name)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=state,
            env=environment,
            process_group=0,
            preexec_fn=partial(die_with, os.getpid()),
        )


async def _until(condition: Callable[[], bool]) -> None:
    while not condition():
        await asyncio.sleep(_POLL_S)
