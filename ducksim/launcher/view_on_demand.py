"""Holds the 3D view's port, and starts `robotctl view` on it when a browser first connects."""

import asyncio
import contextlib
import logging
import os
import socket
import subprocess
from functools import partial
from pathlib import Path

from actors.runtime.parent_death import die_with
from ducklib.backoff import Backoff
from ducksim.service_setup import LOOPBACK, RUN_MODULE, free_port
from protocols.services import Layout

PORT_OFFSET = 200
"""The view's port is `--port` plus this or, if that port is in use, any free one."""

_POLL_S = 1.0

log = logging.getLogger(__name__)


def start(root: Path, base_port: int, tasks: list[asyncio.Task[None]]) -> str:
    """Add the task that serves the view to `tasks`, and return the line that tells the user."""
    try:
        listener = socket.create_server((LOOPBACK, free_port(base_port + PORT_OFFSET)))
    except OSError as error:
        return f'no link to the 3D view ({error}): run "robotctl view"'
    listener.setblocking(False)
    tasks.append(asyncio.create_task(_serve(listener, root)))
    return f"See the world in 3D at http://{LOOPBACK}:{listener.getsockname()[1]}/"


async def _serve(listener: socket.socket, root: Path) -> None:
    log_path = Layout(root).log("view")
    backoff = Backoff(1.0, 30.0)  # An open page reconnects by itself.
    with listener:
        while True:
            await _wait_for_connection(listener)
            try:
                await _run_view(listener, root, log_path)
                cause = f"has ended, and its link starts it again: see {log_path}"
            except (OSError, subprocess.SubprocessError) as error:
                cause = f"cannot be run: {error}"
            # A connection left waiting would start a view that cannot run, again and again.
            with contextlib.suppress(OSError):
                while True:
                    listener.accept()[0].close()
            log.warning("the 3D view %s", cause)
            await asyncio.sleep(backoff.next_delay_s())


async def _wait_for_connection(listener: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    pending = asyncio.Event()
    loop.add_reader(listener, pending.set)
    try:
        await pending.wait()
    finally:
        loop.remove_reader(listener)


async def _run_view(listener: socket.socket, root: Path, log_path: Path) -> None:
    flags = [f"--root={root}", "--duck=1", f"--listen-fd={listener.fileno()}"]
    with log_path.open("wb") as output:
        process = subprocess.Popen(
            [*RUN_MODULE, "robotctl", "view", *flags],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[listener.fileno()],
            start_new_session=True,
            preexec_fn=partial(die_with, os.getpid()),
        )
    try:
        while process.poll() is None:
            await asyncio.sleep(_POLL_S)
    finally:
        process.kill()
        process.wait()
