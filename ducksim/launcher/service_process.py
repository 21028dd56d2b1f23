"""Runs one service's main process, and restarts it as systemd would."""

import contextlib
import io
import logging
import os
import re
import signal
import socket
import subprocess
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import TextIO

from actors.runtime.exit_codes import EXIT_UNUSED
from actors.runtime.parent_death import die_with
from actors.runtime.restart_policy import RestartPolicy
from ducklib.backoff import Backoff
from ducklib.rate_limiter import RateLimiter
from ducksim.launcher.hang_detector import Watchdog
from ducksim.launcher.held_sockets import HeldSockets
from protocols.services import ROOT_VARIABLE, Layout, Service

LONGEST_BACKOFF_S = 2.0
STOP_TIMEOUT_S = 15.0
REPEAT_WARNING_AFTER_S = 60.0

_WARNING = re.compile(r"\S+ \S+ (?:WARN|ERROR|CRITICAL) (?!launcher: starting service)(.*)")

log = logging.getLogger(__name__)


class ServiceProcess:
    """Sends the process's output to `<root>/log/<service>.log`, and warnings to the terminal."""

    def __init__(
        self, service: Service, root: Path, command: Callable[[], list[str]], prefix: str = ""
    ) -> None:
        self.root = root
        self.log_path = Layout(root).log(service.name)
        self.ready = False
        self.exit_status: int | None = None
        self.restart_policy = RestartPolicy(Backoff(0.5, LONGEST_BACKOFF_S), steady_s=5.0)
        self._label = prefix + service.name
        self._command = command
        self._service = service
        self._watchdog: Watchdog | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._start_at = 0.0
        self._limiter_for = lru_cache(lambda _text: RateLimiter(1 / REPEAT_WARNING_AFTER_S))
        self._notify_socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._notify_socket.bind("")  # The kernel picks an abstract address.
        self._log_reader: TextIO = io.StringIO()
        self._sockets = HeldSockets(service, Layout(root))
        self.boot()

    def boot(self) -> None:
        """Have `poll` start the process, with a new log. The old log is kept as `.log.1`."""
        self._stopping = False
        self._idle = False
        self._sockets.open()
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        if self.log_path.exists():
            self.log_path.replace(self.log_path.with_suffix(".log.1"))
        self._log_reader.close()
        self._log_reader = self.log_path.open("w+", errors="replace")

    @property
    def running(self) -> bool:
        return self._process is not None

    def poll(self, now: float) -> None:
        """Start the process when that is due, relay its warnings, and notice its exit or hang."""
        self._idle = self._idle and not self._sockets.has_caller
        if self._process is None and not (self._stopping or self._idle) and now >= self._start_at:
            self._start(now)
        status = self._process.poll() if self._process else None
        with contextlib.suppress(BlockingIOError):
            while notice := self._notify_socket.recv(4096, socket.MSG_DONTWAIT):
                self.ready |= b"READY=1" in notice
                # Each notice restarts the watchdog. The MQTT broker, the only service without
                # workers, sends no periodic WATCHDOG=1 notice and so is not watched.
                if self.ready and self._service.workers:
                    self._watchdog = Watchdog(self._service)
        for line in self._log_reader:
            if warning := _WARNING.match(line):
                self._warn(warning[1], now)
        if status is not None:
            cause = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            self._on_exit(status, cause, now)
        elif self._process and self._watchdog and self._watchdog.expired(self._process.pid, now):
            self._on_exit(-signal.SIGKILL, "is hung", now)

    def stop(self) -> None:
        self._stopping = True
        self._sockets.close()
        if self._process:
            self._process.terminate()

    def kill(self) -> None:
        """Kill the main process and everything else in its process group."""
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._process = None
        self._watchdog = None
        self.ready = False

    def _start(self, now: float) -> None:
        self._start_at = now
        address = "@" + self._notify_socket.getsockname()[1:].decode()
        environment = {**os.environ, "NOTIFY_SOCKET": address, ROOT_VARIABLE: str(self.root)}
        # A desktop's terminal may have this set, and it makes a daemon log in the journal's format.
        environment.pop("JOURNAL_STREAM", None)
        try:
            with self.log_path.open("ab") as output:
                self._process = subprocess.Popen(
                    self._sockets.wrap(self._command()),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=environment,
                    start_new_session=True,  # Only the launcher gets Ctrl-C, and it stops the rest.
                    close_fds=not self._sockets.listeners,
                    preexec_fn=partial(self._prepare_child, os.getpid()),
                )
        except OSError as error:
            self._on_exit(1, f"cannot be run ({error})", now)

    def _prepare_child(self, parent_pid: int) -> None:
        die_with(parent_pid)
        self._sockets.pass_to_this_process()

    def _on_exit(self, status: int, cause: str, now: float) -> None:
        self.kill()
        self.exit_status = status
        if status == EXIT_UNUSED:
            self._idle = True
            self.ready = True
        elif not self._stopping:
            delay_s = self.restart_policy.delay_after_crash_s(now - self._start_at)
            self._start_at = now + (delay_s or 0.0)
            self._warn(f"{cause}: restarting it; its log is {self.log_path}", now)

    def _warn(self, text: str, now: float) -> None:
        if self._limiter_for(text).allow(now):
            log.warning("%s: %s", self._label, text)
