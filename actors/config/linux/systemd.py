"""The host backend on a real board: unit states from systemd, its journal, and logind for power."""

import asyncio
import subprocess
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from actors.config.backends import BackendError, Power
from actors.config.linux import behaviour_units, systemd_manager
from actors.config.linux.dbus import DbusCallError, DbusClient
from actors.config.settings import ConfigSettings
from protocols.behaviour import Fail
from protocols.services import Layout
from protocols.system import UnitState

JOURNAL_TIMEOUT_S = 12.0

_LOGIN_PATH = "/org/freedesktop/login1"
_LOGIN = "org.freedesktop.login1.Manager"
_LOGIND_METHODS = {Power.REBOOT: "Reboot", Power.OFF: "PowerOff"}
_SKIP_INHIBITORS = 16
_STATES = {
    "active": UnitState.ACTIVE,
    "reloading": UnitState.ACTIVE,
    "activating": UnitState.RESTARTING,
    "deactivating": UnitState.INACTIVE,
    "inactive": UnitState.INACTIVE,
    "failed": UnitState.FAILED,
}

_connect_to_logind = partial(DbusClient, "org.freedesktop.login1", "logind", autostart=True)


class Systemd:
    simulated = False

    def __init__(self, layout: Layout, settings: ConfigSettings) -> None:
        self._layout = layout
        self._journal_lock = asyncio.Lock()

    def serial(self) -> str | None:
        # /proc/device-tree links here, but a systemd sandbox may hide /proc.
        path = self._layout.resolve("/sys/firmware/devicetree/base/serial-number")
        try:
            return path.read_text(errors="replace").strip("\0 \n") or None
        except OSError:
            return None

    def uptime_s(self) -> float:
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    async def states(self, daemons: Sequence[str]) -> dict[str, UnitState]:
        async with systemd_manager.connect() as systemd:
            units = await systemd_manager.statuses(systemd, [f"{name}.service" for name in daemons])
        return {
            unit.name.removesuffix(".service"): _state(unit.load_state, unit.active_state)
            for unit in units
        }

    async def log(self, unit: str, lines: int, boot: int) -> list[str]:
        return await self._journal(f"--unit={unit}.service", f"--lines={lines}", f"--boot={boot}")

    async def run_behaviour(self, name: str, stop: asyncio.Event, *, online: bool) -> Fail | None:
        return await behaviour_units.run(behaviour_units.unit_name(name, online=online), stop)

    async def stop_behaviours(self) -> None:
        await behaviour_units.stop_all()

    async def behaviour_log(self, name: str, lines: int) -> list[str]:
        # The journal cannot tell the unit of a process that exits at once, so go by its tag.
        return await self._journal(f"--identifier=behaviour-{name}", f"--lines={lines}")

    async def erase_behaviour_state(self, name: str) -> None:
        await behaviour_units.erase_state(name)

    async def _journal(self, *options: str) -> list[str]:
        command = ["journalctl", *options]
        command += ["--output=short-iso", "--no-hostname", "--no-pager", "--quiet"]
        if self._layout.root != Path("/"):
            command.append(f"--root={self._layout.root}")
        # Run one journalctl at a time, so that many callers cannot exhaust memory or threads.
        async with self._journal_lock:
            return await asyncio.to_thread(_read_journal, command)

    async def check_power(self, action: Power) -> None:
        async with _connect_to_logind() as logind:
            (answer,) = await logind.call(_LOGIN_PATH, f"{_LOGIN}.Can{_LOGIND_METHODS[action]}")
        if answer != "yes":
            message = f"logind answers {answer!r} to a {action}: check configd's polkit rule"
            raise BackendError.because(message)

    async def power(self, action: Power) -> None:
        async with _connect_to_logind() as logind:
            method = f"{_LOGIN}.{_LOGIND_METHODS[action]}"
            try:
                await logind.call(_LOGIN_PATH, method, "b", False)
            except DbusCallError as refusal:
                # A program such as apt may hold an inhibitor lock, which blocks a shutdown. From
                # systemd 257 on, only _SKIP_INHIBITORS overrides the lock, so retry with that flag.
                try:
                    await logind.call(_LOGIN_PATH, f"{method}WithFlags", "t", _SKIP_INHIBITORS)
                except DbusCallError:
                    raise refusal from None


def _state(loaded: str, active: str) -> UnitState:
    if loaded == "not-found" and active == "inactive":
        return UnitState.ABSENT
    return _STATES.get(active, UnitState.UNKNOWN)


def _read_journal(command: list[str]) -> list[str]:
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=JOURNAL_TIMEOUT_S,
        )
    except OSError as error:
        raise BackendError.because(f"cannot run journalctl: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise BackendError.because(f"journalctl took over {JOURNAL_TIMEOUT_S:g} s") from None
    if result.returncode:
        detail = result.stderr.strip()[:300] or f"exit status {result.returncode}"
        raise BackendError.because(f"journalctl failed: {detail}")
    return [line for line in result.stdout.split("\n") if line]
