"""Works out the robot's default name, and answers `system.services` and `system.logs`."""

import asyncio
import contextlib
import hashlib
import json
import os
import socket
from collections.abc import Awaitable, Callable, Sequence

from actors.config.backends import BackendError, HostBackend
from ducklib.files import read_record
from ducklib.idle_service import is_idle
from protocols import system
from protocols.file_parsing import DocumentError
from protocols.services import SERVICES, Layout
from protocols.session import Identity
from protocols.system import MAX_LOG_BYTES, MAX_LOG_LINES, UnitState

MAX_LINE_LENGTH = 2000
STATES_TIMEOUT_S = 3.0


def default_name(serial: str | None, layout: Layout) -> str:
    """A name such as "duck-3fa9", from a hash of the serial number, machine id or host name.

    A few digits of the serial number itself could be the same on every board of one batch.
    """
    seed = serial
    with contextlib.suppress(OSError):
        seed = seed or layout.resolve("/etc/machine-id").read_text(errors="replace").strip()
    return "duck-" + hashlib.sha256((seed or socket.gethostname()).encode()).hexdigest()[:4]


def running_identity(layout: Layout, daemon: str) -> Identity | None:
    """A daemon's identity file. None if its process is gone: a killed daemon leaves the file."""
    try:
        identity = read_record(Identity, layout.identity(daemon))
        if identity:
            with contextlib.suppress(PermissionError):  # The process exists, under another user.
                os.getpgid(identity.pid)
    except (DocumentError, ProcessLookupError, OverflowError):
        return None
    return identity


async def units(host: HostBackend, layout: Layout, daemons: Sequence[str]) -> list[system.Unit]:
    try:
        async with asyncio.timeout(STATES_TIMEOUT_S):
            known = await host.states(daemons)
    except (BackendError, TimeoutError):
        known = {}
    return [_unit(layout, name, known.get(name, UnitState.UNKNOWN)) for name in daemons]


def _unit(layout: Layout, name: str, state: UnitState) -> system.Unit:
    unit = f"{name}.service"
    if state is UnitState.INACTIVE and is_idle(layout, SERVICES[name]):
        return system.Unit(unit=unit, state=UnitState.ACTIVE, idle=True)
    return system.Unit(unit=unit, state=state, identity=running_identity(layout, name))


async def logs(host: HostBackend, query: system.LogQuery) -> system.Logs:
    return await read_log(
        f"{query.unit}.service", query.lines, lambda count: host.log(query.unit, count, query.boot)
    )


async def read_log(
    unit: str, count: int, read_last_lines: Callable[[int], Awaitable[list[str]]]
) -> system.Logs:
    # Ask for one line more than the limit, to learn whether the answer is truncated.
    lines = await read_last_lines(min(count, MAX_LOG_LINES + 1))
    kept = newest_that_fit(lines)
    return system.Logs(unit=unit, lines=tuple(kept), truncated=kept != lines)


def newest_that_fit(lines: list[str]) -> list[str]:
    """The last lines that fit in one BLE reply. Sizes are counted after JSON escaping."""
    kept = []
    size = 0
    for line in reversed(lines[-MAX_LOG_LINES:]):
        clipped = line[:MAX_LINE_LENGTH]
        size += len(json.dumps(clipped)) + 1
        if size > MAX_LOG_BYTES:
            break
        kept.append(clipped)
    return kept[::-1]
