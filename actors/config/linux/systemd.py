"""The board itself: units from systemd, logs from the journal and power from logind."""

import asyncio
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from actors.config.backends import BackendError, Power
from actors.config.linux.dbus import DbusCallError, DbusService
from actors.config.settings import ConfigSettings
from protocols.services import Layout
from protocols.system import UnitState

JOURNAL_TIMEOUT_S = 12.0

_SYSTEMD = DbusService("org.freedesktop.systemd1", "systemd")
_LOGIND = DbusService("org.freedesktop.login1", "logind", on_demand=True)
_LOGIN_PATH, _LOGIN = "/org/freedesktop/login1", "org.freedesktop.login1.Manager"
_VERBS = {Power.REBOOT: "Reboot", Power.OFF: "PowerOff"}
_SKIP_INHIBITORS = 16
_STATES = {
    "active": UnitState.ACTIVE,
    "reloading": UnitState.ACTIVE,
    "activating": UnitState.RESTARTING,
    "deactivating": UnitState.INACTIVE,
    "inactive": UnitState.INACTIVE,
    "failed": UnitState.FAILED,
}


class Systemd:
    simulated = False

    def __init__(self, layout: Layout, settings: ConfigSettings) -> None:
        self._layout = layout
        self._journal_turn = asyncio.Lock()

    def serial(self) -> str | None:
        # Not /proc/device-tree, a link to this that a sandbox may hide.
        path = self._layout.resolve("/sys/firmware/devicetree/base/serial-number")
        try:
            return path.read_text(errors="replace").strip("\0 \n") or None
        except OSError:
            return None

    def uptime_s(self) -> float:
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    async def states(self, daemons: Sequence[str]) -> dict[str, UnitState]:
        async with _SYSTEMD.connect() as systemd:
            (units,) = await systemd.call(
                "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager.ListUnitsByNames",
                "as", [f"{daemon}.service" for daemon in daemons],
            )  # fmt: skip
        return {
            name.removesuffix(".service"): _state(loaded, active)
            for name, _, loaded, active, *_ in units
        }

    async def log(self, unit: str, lines: int, boot: int) -> list[str]:
        command = ["journalctl", f"--unit={unit}.service", f"--lines={lines}", f"--boot={boot}"]
        command += ["--output=short-iso", "--no-hostname", "--no-pager", "--quiet"]
        if self._layout.root != Path("/"):
            command.append(f"--root={self._layout.root}")
        # One at a time, so that a crowd of readers leaves the board its memory and us a thread.
        async with self._journal_turn:
            return await asyncio.to_thread(_read_journal, command)

    async def check_power(self, action: Power) -> None:
        async with _LOGIND.connect() as logind:
            (verdict,) = await logind.call(_LOGIN_PATH, f"{_LOGIN}.Can{_VERBS[action]}")
        if verdict != "yes":
            message = f"logind answers {verdict!r} to a {action}: check configd's polkit rule"
            raise BackendError.because(message)

    async def power(self, action: Power) -> None:
        async with _LOGIND.connect() as logind:
            verb = f"{_LOGIN}.{_VERBS[action]}"
            try:
                await logind.call(_LOGIN_PATH, verb, "b", False)
            except DbusCallError as refusal:
                # From systemd 257 an inhibitor, such as apt's, yields only to this flag.
                try:
                    await logind.call(_LOGIN_PATH, f"{verb}WithFlags", "t", _SKIP_INHIBITORS)
                except DbusCallError:
                    raise refusal from None


def _state(loaded: str, active: str) -> UnitState:
    if loaded == "not-found" and active == "inactive":
        return UnitState.ABSENT
    return _STATES.get(active, UnitState.UNKNOWN)


def _read_journal(command: list[str]) -> list[str]:
    try:
        done = subprocess.run(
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
    if done.returncode:
        said = done.stderr.strip()[:300] or f"exit status {done.returncode}"
        raise BackendError.because(f"journalctl failed: {said}")
    return [line for line in done.stdout.split("\n") if line]
