"""One service's process, kept running as systemd would keep it."""

import contextlib
import io
import os
import re
import signal
import socket
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TextIO

from actors.runtime.parent_death import die_with
from protocols.services import ROOT_VARIABLE

BACK_OFF_S = (0.0, 0.5, 1.0, 2.0)
STEADY_S = 5.0
STOP_S = 15.0
REPEAT_AFTER_S = 60.0

_WARNING = re.compile(r"\S+ \S+ (?:WARN|ERROR|CRITICAL) (?!launcher: starting service)(.*)")


class ServiceProcess:
    """Its output goes to `log/<name>.log` under its root, and its warnings to `say` as well."""

    def __init__(
        self, name: str, root: Path, command: Callable[[], list[str]], say: Callable[[str], None]
    ) -> None:
        self.log = root / "log" / f"{name}.log"
        self.ready = False
        self.failures = 0
        """Exits since it last ran steadily."""
        self.status: int | None = None
        self.root, self._command, self._say = root, command, say
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = self._start_at = 0.0
        self._said: dict[str, float] = {}
        self._notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._notices.bind("")
        self._unread: TextIO = io.StringIO()
        self.boot()

    def boot(self) -> None:
        """Have `tend` start it, with a new log. The one before is kept as `.log.1`."""
        self._stopping = False
        self.log.parent.mkdir(parents=True, exist_ok=True)
        if self.log.exists():
            self.log.replace(self.log.with_suffix(".log.1"))
        self.log.touch()
        self._unread.close()
        self._unread = self.log.open(errors="replace")

    @property
    def running(self) -> bool:
        return self._process is not None

    def tend(self, now: float) -> None:
        """Start it if that is due, and take in its news. Call it often."""
        if self._process is None and not self._stopping and now >= self._start_at:
            self._start(now)
        status = self._process.poll() if self._process else None
        with contextlib.suppress(BlockingIOError):
            while notice := self._notices.recv(4096):
                self.ready |= b"READY=1" in notice
        for line in self._unread:
            if warning := _WARNING.match(line):
                self._tell(warning[1], now)
        if status is not None:
            self.kill()  # Whatever it left behind.
            cause = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            self._ended(status, cause, now)

    def stop(self) -> None:
        self._stopping = True
        if self._process:
            self._process.terminate()

    def kill(self) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._process, self.ready = None, False

    def _start(self, now: float) -> None:
        self._started_at = now
        notify = "@" + self._notices.getsockname()[1:].decode()
        environment = {**os.environ, "NOTIFY_SOCKET": notify, ROOT_VARIABLE: str(self.root)}
        environment.pop("JOURNAL_STREAM", None)  # A desktop's terminal may have inherited it.
        try:
            with self.log.open("ab") as log:
                self._process = subprocess.Popen(
                    self._command(),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=environment,
                    start_new_session=True,  # Ctrl-C is ours: the world must outlast the ducks.
                    preexec_fn=partial(die_with, os.getpid()),
                )
        except OSError as error:
            self._ended(1, f"cannot be run ({error})", now)

    def _ended(self, status: int, cause: str, now: float) -> None:
        self.status = status
        if not self._stopping:
            self.failures = 1 if now - self._started_at >= STEADY_S else self.failures + 1
            self._start_at = now + BACK_OFF_S[min(self.failures, len(BACK_OFF_S)) - 1]
            self._tell(f"{cause}: restarting it; its log is {self.log}", now)

    def _tell(self, news: str, now: float) -> None:
        self._said = {said: at for said, at in self._said.items() if now - at < REPEAT_AFTER_S}
        if news not in self._said:
            self._said[news] = now
            self._say(news)
