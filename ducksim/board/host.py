"""Stands in for systemd: unit states, logs and power requests are files in a robot's folder."""

import asyncio
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from actors.config.backends import BackendError, Power
from actors.config.settings import ConfigSettings
from actors.config.system_queries import running_identity
from ducklib.files import read_last_lines, replace_file
from ducksim.board import behaviour_process
from protocols.behaviour import Fail
from protocols.services import Layout
from protocols.system import UnitState


def power_request(layout: Layout) -> Path:
    """The file in which a duck asks the simulator for a reboot or power-off, as a `Power` value."""
    return layout.resolve("/run/power")


class Host:
    simulated = True

    def __init__(self, layout: Layout, settings: ConfigSettings) -> None:
        self._layout = layout

    def serial(self) -> str:
        return f"sim-{self._layout.root.name}"

    def uptime_s(self) -> float:
        return max(0.0, time.time() - self._layout.identity("configd").stat().st_mtime)

    async def states(self, daemons: Sequence[str]) -> dict[str, UnitState]:
        return {daemon: self._state(daemon) for daemon in daemons}

    async def log(self, unit: str, lines: int, boot: int) -> list[str]:
        if boot < -1:
            raise BackendError.because("the simulator keeps the logs of this run and the last")
        return _tail(self._layout.log(unit).with_suffix(".log.1" if boot else ".log"), lines)

    async def run_behaviour(self, name: str, stop: asyncio.Event, *, online: bool) -> Fail | None:
        return await behaviour_process.run(self._layout, name, stop)

    async def stop_behaviours(self) -> None:
        """Does nothing: a simulated behaviour dies with the configd that started it."""

    async def behaviour_log(self, name: str, lines: int) -> list[str]:
        return _tail(behaviour_process.log_path(self._layout, name), lines)

    async def erase_behaviour_state(self, name: str) -> None:
        shutil.rmtree(behaviour_process.state_folder(self._layout, name), ignore_errors=True)

    async def check_power(self, action: Power) -> None:
        """The simulator allows every action."""

    async def power(self, action: Power) -> None:
        replace_file(power_request(self._layout), f"{action}\n".encode())

    def _state(self, daemon: str) -> UnitState:
        if running_identity(self._layout, daemon):
            return UnitState.ACTIVE
        if self._layout.identity(daemon).exists():  # Left behind by a daemon that was killed.
            return UnitState.RESTARTING
        return UnitState.INACTIVE if self._layout.log(daemon).exists() else UnitState.ABSENT


def _tail(path: Path, lines: int) -> list[str]:
    try:
        return read_last_lines(path, lines)
    except FileNotFoundError:
        return []
