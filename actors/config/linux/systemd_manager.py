"""Connects to systemd's manager over D-Bus, and asks it for the status of units."""

from collections.abc import Sequence
from typing import NamedTuple

from actors.config.linux.dbus import DbusClient

PATH = "/org/freedesktop/systemd1"
MANAGER = "org.freedesktop.systemd1.Manager"


class UnitStatus(NamedTuple):
    name: str
    load_state: str
    active_state: str
    path: str
    has_job: bool


def connect() -> DbusClient:
    return DbusClient("org.freedesktop.systemd1", "systemd")


async def statuses(systemd: DbusClient, units: Sequence[str]) -> list[UnitStatus]:
    (rows,) = await systemd.call(PATH, f"{MANAGER}.ListUnitsByNames", "as", list(units))
    return [
        UnitStatus(name, loaded, active, path, bool(job))
        for name, _title, loaded, active, _sub, _follows, path, job, *_ in rows
    ]
