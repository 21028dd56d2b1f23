"""The service manager of a real robot."""

from collections.abc import Sequence
from pathlib import Path

from protocols.services import Layout
from updater.environment import RESTART_DELAY_S, UnitError
from updater.subprocesses import Finished, run_program

RESTART_TIMEOUT_S = 150.0
"""Long enough for a robot to sit down, and then for systemd's own limit on a start."""
_QUICK_S = 30.0
_LATER = "robot-restart-after-update"


class Systemd:
    def __init__(self, layout: Layout) -> None:
        self._root = layout.root

    def restart(self, unit: str) -> bool:
        if not self._is_loaded(unit):
            return False
        # A release that crashed may have used up the unit's allowance of starts.
        self._run("systemctl", "reset-failed", unit)
        _require(self._run("systemctl", "restart", unit, timeout_s=RESTART_TIMEOUT_S))
        return True

    def signal(self, unit: str, signal: str) -> bool:
        if not self._is_loaded(unit):
            return False
        _require(self._run("systemctl", "kill", "--kill-who=main", f"--signal={signal}", unit))
        return True

    def restart_later(self, units: Sequence[str]) -> None:
        if loaded := [unit for unit in units if self._is_loaded(unit)]:
            self.cancel_later()
            timer = (f"--on-active={RESTART_DELAY_S}s", "--timer-property=AccuracySec=100ms")
            restart = ("systemctl", "--no-block", "restart", *loaded)
            _require(self._run("systemd-run", f"--unit={_LATER}", "--collect", *timer, *restart))

    def cancel_later(self) -> None:
        self._run("systemctl", "stop", f"{_LATER}.timer")

    def _is_loaded(self, unit: str) -> bool:
        shown = _require(self._run("systemctl", "show", "--property=LoadState", "--value", unit))
        return shown.output.strip() not in ("not-found", "masked")

    def _run(self, *command: str, timeout_s: float = _QUICK_S) -> Finished:
        if self._root != Path("/"):
            raise UnitError(f"systemd runs no robot under {self._root}: set service_manager")
        return run_program(command, timeout_s)


def _require(finished: Finished) -> Finished:
    if finished.failure:
        raise UnitError(" ".join(finished.output.split())[:300] or finished.failure)
    return finished
