"""Runs `robotctl sim` as a child process, and collects what it prints."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

ROBOTCTL_SIM = (sys.executable, "-P", "-m", "robotctl", "sim")

_START_TIMEOUT_S = 120.0
_STOP_TIMEOUT_S = 10.0
_POLL_S = 0.02


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class SimulatorProcess:
    """The simulator also ends if the thread that started it does, even by SIGKILL."""

    def __init__(
        self,
        root: Path,
        *arguments: str,
        services: Sequence[str] | None,
        ducks: int,
        seed: int,
        rescue: bool,
        program: Sequence[str] = ROBOTCTL_SIM,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        from actors.runtime.parent_death import die_with  # Imported late, as it needs Linux.

        self.root = root
        self.port = free_port()
        flags = [f"--root={root}", f"--ducks={ducks}", f"--seed={seed}", f"--port={self.port}"]
        flags += [] if services is None else [f"--services={','.join(services)}"]
        flags.append("--rescue" if rescue else "--no-rescue")
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*program, *flags, *arguments],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            preexec_fn=partial(die_with, os.getpid()),
        )

    @property
    def output(self) -> str:
        """What the user's terminal would show."""
        return os.pread(self._output.fileno(), 1 << 24, 0).decode(errors="replace")

    def wait_until_ready(self) -> None:
        self.wait_until(lambda: "\nready" in "\n" + self.output, "ready")

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Raises RuntimeError, with the simulator's output, if it exits or takes too long."""
        deadline = time.monotonic() + _START_TIMEOUT_S
        while self.process.poll() is None:
            if condition():
                return
            if time.monotonic() > deadline:
                raise RuntimeError(f"gave up waiting for {what}:\n{self.output}")
            time.sleep(_POLL_S)
        raise RuntimeError(f"the simulator has exited:\n{self.output}")

    def close(self) -> None:
        """End every process. A repeated SIGTERM makes the simulator skip sitting the ducks down."""
        deadline = time.monotonic() + _STOP_TIMEOUT_S
        while self.process.poll() is None and time.monotonic() < deadline:
            self.process.terminate()
            time.sleep(_POLL_S)
        self.process.kill()
        self.process.wait()
        self._output.close()
