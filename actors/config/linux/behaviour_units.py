"""Runs behaviours as instances of a systemd template. A polkit rule lets configd manage them."""

import asyncio
import contextlib
import os
from typing import Any

from actors.config.backends import BackendError
from actors.config.linux.dbus import DbusCallError, DbusClient
from actors.config.linux.systemd_manager import MANAGER, PATH, connect, statuses
from protocols.behaviour import Ending, Fail

_POLL_S = 0.5
_ENDED = ("inactive", "failed")


def unit_name(name: str, *, online: bool) -> str:
    return f"robot-behaviour{'-online' if online else ''}@{name}.service"


async def run(unit: str, stop: asyncio.Event) -> Fail | None:
    async with connect() as systemd:
        await systemd.call(PATH, f"{MANAGER}.RestartUnit", "ss", unit, "replace")
        while (path := await _path_if_ended(systemd, unit)) is None:
            if stop.is_set():
                await _stop(systemd, unit)
                return None
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _POLL_S)
        service = await systemd.properties(path, "org.freedesktop.systemd1.Service")
        await _stop(systemd, unit)
    return _failure(service)


async def stop_all() -> None:
    async with connect() as systemd:
        method = f"{MANAGER}.ListUnitsByPatterns"
        (units,) = await systemd.call(PATH, method, "asas", [], ["robot-behaviour*@*.service"])
        for unit, *_ in units:
            await _stop(systemd, unit)


async def erase_state(name: str) -> None:
    if failure := await run(f"robot-behaviour-erase@{name}.service", asyncio.Event()):
        raise BackendError.because(f"the state of {name} is not deleted: {failure.reason}")


async def _path_if_ended(systemd: DbusClient, unit: str) -> str | None:
    (status,) = await statuses(systemd, [unit])
    return status.path if status.active_state in _ENDED and not status.has_job else None


async def _stop(systemd: DbusClient, unit: str) -> None:
    """Also clears the unit's failure: configd reports it, and systemd would say "degraded"."""
    await systemd.call(PATH, f"{MANAGER}.StopUnit", "ss", unit, "replace")
    while await _path_if_ended(systemd, unit) is None:
        await asyncio.sleep(_POLL_S / 5)
    with contextlib.suppress(DbusCallError):  # systemd has unloaded it already.
        await systemd.call(PATH, f"{MANAGER}.ResetFailedUnit", "s", unit)


def _failure(service: dict[str, Any]) -> Fail | None:
    result = service.get("Result", "success")
    if result == "success":
        return None
    if result == "oom-kill":
        return Fail(cause=Ending.OUT_OF_MEMORY, reason="it used more memory than it may")
    status = service["ExecMainStatus"]
    if service["ExecMainCode"] in (os.CLD_KILLED, os.CLD_DUMPED):
        return Fail.of_exit(-status)
    return Fail.of_exit(status) if status else Fail(cause=Ending.CRASHED, reason=result)
