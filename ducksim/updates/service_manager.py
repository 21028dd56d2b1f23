"""Stands in for systemctl. It only sends signals, because the simulator restarts what exits."""

import contextlib
import os
import re
import socket
import subprocess
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from signal import SIGCONT, Signals

from ducklib.idle_service import is_idle
from ducksim.updates.run_sample_daemon import pid_folder
from protocols.services import SERVICES, Layout, Service
from updater.injected_dependencies import RESTART_DELAY_S, UnitError
from updater.systemd import RESTART_TIMEOUT_S, settings_error

_POLL_S = 0.05
_DELAYED_KILL = 'sleep "$1" && [ "$(cat "$2")" = "$3" ] && shift 3 && kill "$@"'
"""Arguments: a delay, a file, an id and pids. Kills the pids if the file still holds that id."""


class SimulatedUnits:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._pid_folder = pid_folder(layout)
        self._restart_id_file = self._pid_folder / ".restart-later"

    def restart(self, unit: str) -> bool:
        old_pid = self._pid(unit)
        if not self.signal(unit, "SIGTERM"):
            return False
        if self._is_running(old_pid):
            # A suspended daemon cannot handle the SIGTERM, so send SIGCONT too, as systemd does.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(old_pid, SIGCONT)
        _wait(lambda: self._has_new_process(unit, old_pid), "it was not started again")
        pid = self._pid(unit)
        _wait(lambda: self._is_up(unit) or not self._is_running(pid), "it did not come up")
        if not self._is_running(pid):
            raise self._why_it_exited(Path(unit).stem, pid)
        return True

    def signal(self, unit: str, signal: str) -> bool:
        if self._is_running(pid := self._pid(unit)):
            number = Signals.__members__.get(f"SIG{signal.removeprefix('SIG')}")
            if number is None:
                raise UnitError(f"there is no signal {signal}")
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return self._pid_file(unit).exists()

    def restart_later(self, units: Sequence[str]) -> None:
        pids = filter(self._is_running, map(self._pid, units))
        restart_id = uuid.uuid4().hex
        self._restart_id_file.write_text(restart_id)
        arguments = map(str, (RESTART_DELAY_S, self._restart_id_file, restart_id, *pids))
        # The shell stays in updaterd's process group, so it ends with the simulator.
        subprocess.Popen(["sh", "-c", _DELAYED_KILL, "sh", *arguments], stderr=subprocess.DEVNULL)

    def cancel_later(self) -> None:
        self._restart_id_file.unlink(missing_ok=True)

    def _why_it_exited(self, daemon: str, pid: int) -> UnitError:
        """Only the simulator sees a daemon's exit status, so read the daemon's log."""
        with contextlib.suppress(OSError):
            log = self._layout.log(daemon).read_text(errors="replace")
            _, started, since = log.rpartition(f" pid={pid}\n")
            last_run = since.partition("starting service=")[0]
            if started and re.search(r"cannot start: .*\.toml", last_run):
                return settings_error(last_run)
        return UnitError(f"it exited at start: see log/{daemon}.log")

    def _pid_file(self, unit: str) -> Path:
        return self._pid_folder / unit.removesuffix(".service")

    def _pid(self, unit: str) -> int:
        """The daemon's last known pid, or 0."""
        try:
            return int(self._pid_file(unit).read_text())
        except (OSError, ValueError):
            return 0

    def _is_running(self, pid: int) -> bool:
        """Whether this pid is still one of this duck's daemons, and has not been reused."""
        try:
            arguments = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
        except OSError:
            return False
        return os.fsencode(self._layout.root) in arguments

    def _has_new_process(self, unit: str, old_pid: int) -> bool:
        if self._pid(unit) not in (0, old_pid):
            return True
        service = SERVICES[unit.removesuffix(".service")]
        if is_idle(self._layout, service):
            self._accepts(service)  # The connection makes the simulator start it.
        return False

    def _is_up(self, unit: str) -> bool:
        service = SERVICES[unit.removesuffix(".service")]
        if not self._layout.identity(service.name).exists():
            return False
        return not service.socket or self._accepts(service)

    def _accepts(self, service: Service) -> bool:
        with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
            return probe.connect_ex(str(self._layout.socket(service))) == 0


def _wait(condition: Callable[[], bool], failure: str) -> None:
    deadline = time.monotonic() + RESTART_TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise UnitError(failure)
        time.sleep(_POLL_S)
