"""The simulator's service manager. The simulator restarts whatever exits, so this only signals."""

import contextlib
import os
import signal
import socket
import subprocess
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from ducksim.updates.boot import pid_folder
from protocols.services import SERVICES, Layout
from updater.environment import RESTART_DELAY_S, UnitError
from updater.systemd import RESTART_TIMEOUT_S

_POLL_S = 0.05
_LATER = 'sleep "$1" && [ "$(cat "$2")" = "$3" ] && shift 3 && kill "$@"'


class SimulatedUnits:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._pids = layout, pid_folder(layout)
        self._ticket = self._pids / ".restart-later"

    def restart(self, unit: str) -> bool:
        name = unit.removesuffix(".service")
        old = self._pid(name)
        if not self.signal(unit, "SIGTERM"):
            return False
        if old and self._is_ours(old):  # As systemd does, so that a frozen daemon sees the signal.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(old, signal.SIGCONT)
        _wait(lambda: self._pid(name) not in (None, old), "it was not started again")
        new = self._pid(name)
        _wait(lambda: self._is_up(name) or not self._is_ours(new), "it did not come up")
        if not self._is_ours(new):
            raise UnitError(f"it exited at start: see log/{name}.log")
        return True

    def signal(self, unit: str, signal: str) -> bool:
        name = unit.removesuffix(".service")
        if (pid := self._pid(name)) and self._is_ours(pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, _number(signal))
        return (self._pids / name).exists()

    def restart_later(self, units: Sequence[str]) -> None:
        pids = filter(self._is_ours, (self._pid(unit.removesuffix(".service")) for unit in units))
        self._ticket.write_text(ticket := uuid.uuid4().hex)
        words = map(str, (RESTART_DELAY_S, self._ticket, ticket, *pids))
        # It stays in updaterd's process group, and so ends with the simulator.
        subprocess.Popen(["sh", "-c", _LATER, "sh", *words], stderr=subprocess.DEVNULL)

    def cancel_later(self) -> None:
        self._ticket.unlink(missing_ok=True)

    def _pid(self, name: str) -> int | None:
        try:
            return int((self._pids / name).read_text())
        except (OSError, ValueError):
            return None

    def _is_ours(self, pid: int | None) -> bool:
        try:
            words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
        except OSError:
            return False
        return os.fsencode(self._layout.root) in words

    def _is_up(self, name: str) -> bool:
        if not self._layout.identity(name).exists():
            return False
        service = SERVICES[name]
        with socket.socket(socket.AF_UNIX) as probe:
            return not service.socket or probe.connect_ex(str(self._layout.socket(service))) == 0


def _number(name: str) -> int:
    try:
        return signal.Signals[f"SIG{name.removeprefix('SIG')}"]
    except KeyError:
        raise UnitError(f"there is no signal {name}") from None


def _wait(condition: Callable[[], bool], otherwise: str) -> None:
    deadline = time.monotonic() + RESTART_TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise UnitError(otherwise)
        time.sleep(_POLL_S)
