"""Makes Bluetooth LE gamepads work with a BlueZ as old as Debian 12's, 5.66.

The installer sets `ReverseServiceDiscovery = false`. Such a BlueZ then reads a device's services
only if the link comes up during a `Connect` call (`gatt_client_init` in its `src/device.c`). After
`Pair`, or when a gamepad wakes, it reports `Connected` and never makes an input device.
"""

import asyncio
import contextlib
import logging
import re
from collections.abc import Iterable
from typing import NoReturn

from actors.config.linux.dbus import DbusCallError, DbusClient, Properties

FIRST_GOOD_VERSION = (5, 82)
"""Debian 13's."""
RESOLVE_S = 2.0
RESOLVE_AFTER_CONNECT_S = 10.0

_DEVICE = "org.bluez.Device1"

log = logging.getLogger(__name__)


def is_affected(adapter: Properties) -> bool:
    """An adapter's `Modalias` ends with BlueZ's version, in hexadecimal."""
    found = re.fullmatch(r"usb:v1D6Bp0246d([0-9A-F]{4})", adapter.get("Modalias", ""))
    return found is not None and divmod(int(found[1], 16), 256) < FIRST_GOOD_VERSION


async def connect_before_pairing(bluez: DbusClient, path: str, device: Properties) -> None:
    if _is_le(device):
        await bluez.call(path, f"{_DEVICE}.Connect", timeout_s=None)


async def repair_links(bluez: DbusClient, adapter: str, devices: Iterable[str]) -> NoReturn:
    """Watch `devices`, and every one that connects later. Raises BackendError if BlueZ stops."""
    await bluez.subscribe(f"member='PropertiesChanged',path_namespace='{adapter}',arg0='{_DEVICE}'")
    for path in devices:
        await _repair(bluez, path)
    while True:
        signal = await bluez.next_signal()
        if signal.path and "Connected" in signal.body[1]:
            await _repair(bluez, signal.path)


async def _repair(bluez: DbusClient, path: str) -> None:
    if not await _is_unread_gamepad(bluez, path):
        return
    await asyncio.sleep(RESOLVE_S)
    if await _is_unread_gamepad(bluez, path):
        log.info("connecting again to %s, as BlueZ has not read its services", path)
        with contextlib.suppress(DbusCallError):  # The gamepad has gone back to sleep.
            await bluez.call(path, f"{_DEVICE}.Disconnect")
            await bluez.call(path, f"{_DEVICE}.Connect", timeout_s=None)
            await asyncio.sleep(RESOLVE_AFTER_CONNECT_S)


async def _is_unread_gamepad(bluez: DbusClient, path: str) -> bool:
    """Only a gamepad is trusted. A phone's services must stay unread."""
    device = await bluez.properties(path, _DEVICE)
    is_linked = all(device.get(name) for name in ("Trusted", "Paired", "Connected"))
    return is_linked and _is_le(device) and not device.get("ServicesResolved")


def _is_le(device: Properties) -> bool:
    return "Class" not in device
