"""The Bluetooth backend on a real board: discovers, pairs and removes devices through BlueZ."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from functools import partial
from typing import NamedTuple

from dbus_fast import Message, MessageType, unpack_variants

from actors.config.backends import BackendError, BluetoothDevice, PairError
from actors.config.linux import old_bluez
from actors.config.linux.dbus import DbusCallError, DbusClient, Properties
from actors.config.settings import ConfigSettings
from ducklib.backoff import Backoff
from protocols.pad import PairFailure
from protocols.services import Layout

ADVERTISING_END_S = 5.0
POLL_S = 0.1

_ADAPTER = "org.bluez.Adapter1"
_ADVERTISER = "org.bluez.LEAdvertisingManager1"
_DEVICE = "org.bluez.Device1"
_AGENT = "org.bluez.Agent1"
_AGENT_PATH = "/org/ducktroupe/configd/agent"

# The codes for a joystick and a gamepad: BLE appearances, and classic Bluetooth device classes.
_GAMEPAD_APPEARANCES = (0x03C3, 0x03C4)
_GAMEPAD_CLASSES = (0x0504, 0x0508)
_CLASS_MASK = 0x1F3C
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


class _Adapter(NamedTuple):
    path: str
    properties: Properties
    devices: dict[str, Properties]
    """Keyed by object path."""
    is_advertising: bool

    def path_of(self, mac: str) -> str | None:
        return next((path for path, each in self.devices.items() if each["Address"] == mac), None)


class BlueZ:
    def __init__(self, layout: Layout, settings: ConfigSettings) -> None:
        self._adapter_name = settings.bluetooth.adapter

    async def devices(self) -> list[BluetoothDevice]:
        async with self._connect() as (_, adapter):
            return [_parse_device(device) for device in adapter.devices.values()]

    @contextlib.asynccontextmanager
    async def discovering(self) -> AsyncIterator[None]:
        async with self._connect() as (bluez, adapter):
            if not adapter.properties["Powered"]:
                await bluez.set_bool(adapter.path, _ADAPTER, "Powered", True)
            await bluez.call(adapter.path, f"{_ADAPTER}.StartDiscovery")
            yield
            # Wait until discovery has stopped, because some chips cannot pair during it.
            with contextlib.suppress(DbusCallError):
                await bluez.call(adapter.path, f"{_ADAPTER}.StopDiscovery")

    async def restart_adapter(self) -> None:
        clock = asyncio.get_running_loop().time
        deadline = clock() + ADVERTISING_END_S
        async with self._connect() as (bluez, adapter):
            while adapter.is_advertising and clock() < deadline:
                await asyncio.sleep(POLL_S)
                adapter = await self._read_adapter(bluez)
            if adapter.is_advertising:
                log.warning("the adapter still advertises, so the gamepad may refuse to bond")
            for is_on in (False, True):
                await bluez.set_bool(adapter.path, _ADAPTER, "Powered", is_on)

    async def repair_gamepad_links(self) -> None:
        backoff = Backoff(first_s=1.0, longest_s=60.0)
        while True:
            with contextlib.suppress(BackendError):  # bluetoothd is down, or has no adapter yet.
                async with self._connect() as (bluez, adapter):
                    if not old_bluez.is_affected(adapter.properties):
                        return
                    backoff.reset()
                    await old_bluez.repair_links(bluez, adapter.path, adapter.devices)
            await asyncio.sleep(backoff.next_delay_s())

    async def bond(self, mac: str) -> BluetoothDevice:
        async with self._connect() as (bluez, adapter):
            path = adapter.path_of(mac)
            if path is None:
                raise PairError(PairFailure.NOT_FOUND, f"{mac} has gone out of range")
            if not adapter.devices[path].get("Paired"):
                await _pair(bluez, adapter, path)
            # BlueZ lets a trusted device reconnect later without asking for approval.
            await bluez.set_bool(path, _DEVICE, "Trusted", True)
            try:
                await bluez.call(path, f"{_DEVICE}.Connect")
            except BackendError as error:
                log.info("%s is bonded, but did not connect: %s", mac, error)
            if device := await bluez.properties(path, _DEVICE):
                return _parse_device(device)
            raise PairError(PairFailure.OTHER, f"{mac} dropped the bond at once")

    async def remove(self, mac: str) -> None:
        async with self._connect() as (bluez, adapter):
            if path := adapter.path_of(mac):
                await bluez.call(adapter.path, f"{_ADAPTER}.RemoveDevice", "o", path)

    @contextlib.asynccontextmanager
    async def _connect(self) -> AsyncIterator[tuple[DbusClient, _Adapter]]:
        async with DbusClient("org.bluez", "bluetoothd") as bluez:
            yield bluez, await self._read_adapter(bluez)

    async def _read_adapter(self, bluez: DbusClient) -> _Adapter:
        (reply,) = await bluez.call("/", "org.freedesktop.DBus.ObjectManager.GetManagedObjects")
        return _find_adapter(unpack_variants(reply), self._adapter_name)


def _find_adapter(objects: dict[str, dict[str, Properties]], name: str | None) -> _Adapter:
    for path, interfaces in sorted(objects.items()):
        if _ADAPTER in interfaces and name in (None, path.rpartition("/")[2]):
            devices = {
                child: each[_DEVICE]
                for child, each in sorted(objects.items())
                if _DEVICE in each and child.startswith(f"{path}/")
            }
            advertisements = interfaces.get(_ADVERTISER, {}).get("ActiveInstances", 0)
            return _Adapter(path, interfaces[_ADAPTER], devices, advertisements > 0)
    named = f" named {name}" if name else ""
    raise BackendError.because(f"there is no Bluetooth adapter{named}")


async def _pair(bluez: DbusClient, adapter: _Adapter, device: str) -> None:
    # An agent answers BlueZ's pairing prompts. BlueZ prompts the agent of the D-Bus connection
    # that calls Pair, so our agent does not displace the one that btd (the BLE daemon) has
    # registered for phones.
    bluez.bus.add_message_handler(partial(_answer_as_agent, device))
    register = "org.bluez.AgentManager1.RegisterAgent"
    await bluez.call("/org/bluez", register, "os", _AGENT_PATH, "NoInputNoOutput")
    was_pairable = adapter.properties.get("Pairable", True)
    if not was_pairable:  # An adapter that is not Pairable would pair without storing the key.
        await bluez.set_bool(adapter.path, _ADAPTER, "Pairable", True)
    try:
        if old_bluez.is_affected(adapter.properties):
            await old_bluez.connect_before_pairing(bluez, device, adapter.devices[device])
        # The caller sets the timeout. BlueZ cancels the pairing when this connection closes.
        await bluez.call(device, f"{_DEVICE}.Pair", timeout_s=None)
    except DbusCallError as error:
        if error.kind != "AlreadyExists":
            raise PairError(_FAILURES.get(error.kind, PairFailure.OTHER), error.message) from None
    finally:
        if not was_pairable:
            with contextlib.suppress(BackendError):
                await bluez.set_bool(adapter.path, _ADAPTER, "Pairable", False)


def _answer_as_agent(device: str, call: Message) -> Message | None:
    """Approve BlueZ's pairing requests for `device` only. A request for a passkey is rejected."""
    if call.message_type is not MessageType.METHOD_CALL or call.interface != _AGENT:
        return None
    if call.member == "RequestPasskey" or (call.body and call.body[0] != device):
        return Message.new_error(call, "org.bluez.Error.Rejected", "not the gamepad being paired")
    if call.member == "RequestPinCode":
        return Message.new_method_return(call, "s", [_LEGACY_PIN])
    return Message.new_method_return(call)


def _parse_device(device: Properties) -> BluetoothDevice:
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
