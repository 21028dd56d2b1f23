"""Bluetooth bonds through BlueZ."""

import contextlib
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial

from dbus_fast import Message, unpack_variants

from actors.config.backends import BackendError, BluetoothDevice, PairError
from actors.config.linux.dbus import DbusCallError, DbusClient, DbusService, Properties
from actors.config.settings import ConfigSettings
from protocols.pad import PairFailure
from protocols.services import Layout

_SERVICE = DbusService("org.bluez", "bluetoothd")
_ADAPTER, _DEVICE, _AGENT = "org.bluez.Adapter1", "org.bluez.Device1", "org.bluez.Agent1"
_AGENT_PATH = "/org/ducktroupe/configd/agent"

_GAMEPAD_APPEARANCES = (0x03C3, 0x03C4)
_GAMEPAD_CLASSES, _CLASS_MASK = (0x0504, 0x0508), 0x1F3C
_LEGACY_PIN = "0000"

_FAILURES = {
    "AuthenticationFailed": PairFailure.REJECTED,
    "AuthenticationRejected": PairFailure.REJECTED,
    "AuthenticationCanceled": PairFailure.REJECTED,
    "AuthenticationTimeout": PairFailure.TIMEOUT,
    "ConnectionAttemptFailed": PairFailure.TIMEOUT,
    "UnknownObject": PairFailure.NOT_FOUND,
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Adapter:
    path: str
    properties: Properties
    devices: dict[str, BluetoothDevice]
    """By object path."""

    def path_of(self, mac: str) -> str | None:
        return next((path for path, device in self.devices.items() if device.mac == mac), None)


class BlueZ:
    def __init__(self, layout: Layout, settings: ConfigSettings) -> None:
        self._name = settings.bluetooth.adapter

    async def devices(self) -> list[BluetoothDevice]:
        async with _SERVICE.connect() as bluez:
            return list((await self._adapter(bluez)).devices.values())

    @contextlib.asynccontextmanager
    async def searching(self) -> AsyncIterator[None]:
        async with _SERVICE.connect() as bluez:
            adapter = await self._adapter(bluez)
            if not adapter.properties["Powered"]:
                await bluez.switch(adapter.path, _ADAPTER, "Powered", True)
            await bluez.call(adapter.path, f"{_ADAPTER}.StartDiscovery")
            yield
            # Waited for, because some chips cannot pair while they search.
            with contextlib.suppress(DbusCallError):
                await bluez.call(adapter.path, f"{_ADAPTER}.StopDiscovery")

    async def bond(self, mac: str) -> BluetoothDevice:
        async with _SERVICE.connect() as bluez:
            adapter = await self._adapter(bluez)
            path = adapter.path_of(mac)
            if path is None:
                raise PairError(PairFailure.NOT_FOUND, f"{mac} has gone out of range")
            if not adapter.devices[path].paired:
                await _pair(bluez, adapter, path)
            # Trust lets it reconnect by itself when no agent is there to approve.
            await bluez.switch(path, _DEVICE, "Trusted", True)
            try:
                await bluez.call(path, f"{_DEVICE}.Connect")
            except BackendError as error:
                log.info("%s is bonded, but did not connect: %s", mac, error)
            if device := await bluez.properties(path, _DEVICE):
                return _peripheral(device)
            raise PairError(PairFailure.OTHER, f"{mac} dropped the bond at once")

    async def remove(self, mac: str) -> None:
        async with _SERVICE.connect() as bluez:
            adapter = await self._adapter(bluez)
            if path := adapter.path_of(mac):
                await bluez.call(adapter.path, f"{_ADAPTER}.RemoveDevice", "o", path)

    async def _adapter(self, bluez: DbusClient) -> _Adapter:
        (answer,) = await bluez.call("/", "org.freedesktop.DBus.ObjectManager.GetManagedObjects")
        objects: dict[str, dict[str, Properties]] = unpack_variants(answer)
        for path, interfaces in sorted(objects.items()):
            if _ADAPTER in interfaces and self._name in (None, path.rpartition("/")[2]):
                devices = {
                    child: _peripheral(each[_DEVICE])
                    for child, each in sorted(objects.items())
                    if _DEVICE in each and child.startswith(f"{path}/")
                }
                return _Adapter(path, interfaces[_ADAPTER], devices)
        named = f" named {self._name}" if self._name else ""
        raise BackendError.because(f"there is no Bluetooth adapter{named}")


async def _pair(bluez: DbusClient, adapter: _Adapter, device: str) -> None:
    # BlueZ asks the agent of whoever called Pair, so btd's stays the default for phones.
    bluez.serve(partial(_answer_as_agent, device))
    register = "org.bluez.AgentManager1.RegisterAgent"
    await bluez.call("/org/bluez", register, "os", _AGENT_PATH, "NoInputNoOutput")
    was_pairable = adapter.properties.get("Pairable", True)
    if not was_pairable:  # Pairing would work, but no key would be kept.
        await bluez.switch(adapter.path, _ADAPTER, "Pairable", True)
    try:
        # With no limit of its own: BlueZ cancels it when we hang up.
        await bluez.call(device, f"{_DEVICE}.Pair", timeout_s=None)
    except DbusCallError as error:
        if error.kind != "AlreadyExists":
            raise PairError(_FAILURES.get(error.kind, PairFailure.OTHER), error.message) from None
    finally:
        if not was_pairable:
            with contextlib.suppress(BackendError):
                await bluez.switch(adapter.path, _ADAPTER, "Pairable", False)


def _answer_as_agent(device: str, call: Message) -> Message | None:
    """Agree to whatever concerns the one device, and to nothing else."""
    if call.interface != _AGENT:
        return None
    if call.member == "RequestPasskey" or (call.body and call.body[0] != device):
        return Message.new_error(call, "org.bluez.Error.Rejected", "not the gamepad being paired")
    if call.member == "RequestPinCode":
        return Message.new_method_return(call, "s", [_LEGACY_PIN])
    return Message.new_method_return(call)


def _peripheral(device: Properties) -> BluetoothDevice:
    return BluetoothDevice(
        mac=device["Address"],
        name=device.get("Alias") or device.get("Name", ""),
        gamepad=device.get("Icon") == "input-gaming"
        or device.get("Appearance") in _GAMEPAD_APPEARANCES
        or (device.get("Class", 0) & _CLASS_MASK) in _GAMEPAD_CLASSES,
        in_range="RSSI" in device,
        paired=device.get("Paired", False),
        trusted=device.get("Trusted", False),
        connected=device.get("Connected", False),
    )
