"""Restarts and signals systemd units for the update engine, by running systemctl."""

import re
from collections.abc import Sequence
from pathlib import Path

from protocols.services import Layout
from updater.injected_dependencies import RESTART_DELAY_S, UnitError, UnitSettingsError
from updater.subprocesses import ProgramResult, run_program

RESTART_TIMEOUT_S = 300.0
"""Longer than any unit's TimeoutStopSec plus TimeoutStartSec, so that systemd decides first."""
_EXIT_MISCONFIGURED = "2"
_COMMAND_TIMEOUT_S = 30.0
_TIMER = "robot-restart-after-update"


class Systemd:
    def __init__(self, layout: Layout) -> None:
        self._root = layout.root

    def restart(self, unit: str) -> bool:
        if not self._is_loaded(unit):
            return False
        # If the unit kept crashing, systemd refuses to start it until its failures are reset.
        self._run("systemctl", "reset-failed", unit)
        restarted = self._run("systemctl", "restart", unit, timeout_s=RESTART_TIMEOUT_S)
        if restarted.failure and self._property(unit, "ExecMainStatus") == _EXIT_MISCONFIGURED:
            journal = self._run("journalctl", f"--unit={unit}", "--lines=30", "--output=cat")
            raise settings_error(journal.output)
        _check(restarted)
        return True

    def signal(self, unit: str, signal: str) -> bool:
        if not self._is_loaded(unit):
            return False
        _check(self._run("systemctl", "kill", "--kill-who=main", f"--signal={signal}", unit))
        return True

    def restart_later(self, units: Sequence[str]) -> None:
        if loaded := [unit for unit in units if self._is_loaded(unit)]:
            self.cancel_later()
            timer = (f"--on-active={RESTART_DELAY_S}s", "--timer-property=AccuracySec=100ms")
            restart = ("systemctl", "--no-block", "restart", *loaded)
            _check(self._run("systemd-run", f"--unit={_TIMER}", "--collect", *timer, *restart))

    def cancel_later(self) -> None:
        self._run("systemctl", "stop", f"{_TIMER}.timer")

    def _is_loaded(self, unit: str) -> bool:
        return self._property(unit, "LoadState") not in ("not-found", "masked")

    def _property(self, unit: str, name: str) -> str:
        shown = _check(self._run("systemctl", "show", f"--property={name}", "--value", unit))
        return shown.output.strip()

    def _run(self, *command: str, timeout_s: float = _COMMAND_TIMEOUT_S) -> ProgramResult:
        if self._root != Path("/"):
            raise UnitError(f"systemd runs no robot under {self._root}: set service_manager")
        return run_program(command, timeout_s)


def settings_error(log: str) -> UnitSettingsError:
    """Quote the cause from the log of a daemon that has just refused its settings."""
    causes = re.findall(r"cannot start: (.*)", log.rpartition("starting service=")[2])
    cause = "; ".join(causes)[:300] or 'run "robotctl doctor" to see why'
    return UnitSettingsError(f"it refuses its settings: {cause}")


def _check(result: ProgramResult) -> ProgramResult:
    if result.failure:
        raise UnitError(" ".join(result.output.split())[:300] or result.failure)
    return result
