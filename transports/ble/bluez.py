"""The Radio backend for a real robot, which uses BlueZ over the system D-Bus."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any

from dbus_next import DBusError, Message, MessageType, Variant

from protocols.ble import Advertisement
from transports.ble.backend import Radio, RadioError
from transports.ble.bless_workarounds import GattServer, address_of

TIMEOUT_S = 30.0

_BLUEZ = "org.bluez"
_BUS = "org.freedesktop.DBus"
_BUS_PATH = "/org/freedesktop/DBus"
_ADAPTER = "org.bluez.Adapter1"
_DEVICE = "org.bluez.Device1"
_PROPERTIES = f"{_BUS}.Properties"
_OBJECTS = f"{_BUS}.ObjectManager"
_AGENT = "org.bluez.Agent1"
_AGENT_PATH = "/org/bluez/duck/agent"
_SIGNALS = (
    f"type=signal,sender={_BUS},member=NameOwnerChanged,arg0={_BLUEZ}",
    f"type=signal,sender={_BLUEZ},interface={_OBJECTS}",
    f"type=signal,sender={_BLUEZ},member=PropertiesChanged,arg0={_ADAPTER}",
    f"type=signal,sender={_BLUEZ},member=PropertiesChanged,arg0={_DEVICE}",
)
# The pairing agent accepts only Just Works (no passkey) pairing. It refuses AuthorizeService, so
# a stranger who pairs cannot then connect as a keyboard or use any other profile.
_AGENT_ACCEPTS = ("RequestAuthorization", "Cancel", "Release")


class BluezRadio(Radio):
    async def open(self) -> None:
        self._devices: dict[str, dict[str, bool]] = {}
        self._owner: str | None = None
        """The unique D-Bus name of bluetoothd, which owns the name `org.bluez`."""
        self._gatt = GattServer(self.settings.adapter)
        async with _attempt("reach BlueZ (is bluetoothd running, with an adapter?)"):
            await self._gatt.connect()
            self._adapter: str = self._gatt.adapter.path
            self._gatt.bus.add_message_handler(self._on_message)
            for rule in _SIGNALS:
                await self._call(_BUS_PATH, _BUS, "AddMatch", "s", rule)
            (self._owner,) = await self._call(_BUS_PATH, _BUS, "GetNameOwner", "s", _BLUEZ)
        async with _attempt(f"power {self.settings.adapter} (see rfkill)"):
            for name in ("Powered", "Pairable"):
                on = Variant("b", True)
                await self._call(self._adapter, _PROPERTIES, "Set", "ssv", _ADAPTER, name, on)
        async with _attempt("register with BlueZ"):
            (objects,) = await self._call("/", _OBJECTS, "GetManagedObjects")
            for path, interfaces in objects.items():
                if _DEVICE in interfaces:
                    self._update_device(path, interfaces[_DEVICE])
            agents = ("/org/bluez", "org.bluez.AgentManager1")
            await self._call(*agents, "RegisterAgent", "os", _AGENT_PATH, "NoInputNoOutput")
            await self._call(*agents, "RequestDefaultAgent", "o", _AGENT_PATH)
            await self._gatt.serve(self.listener)
        self._bus_watcher = asyncio.create_task(self._watch_bus())

    async def advertise(self, advertisement: Advertisement) -> None:
        async with _attempt("advertise"):
            await self._gatt.advertise(advertisement, lambda: self.fail("BlueZ ended the advert"))

    async def notify(self, chunks: Sequence[bytes]) -> None:
        async with _attempt("notify"):
            for chunk in chunks:
                self._gatt.notify(chunk)
            # This call is only for flow control. BlueZ does not acknowledge chunks, but it handles
            # messages in order, so its reply shows that it has read them all.
            await self._call(self._adapter, _PROPERTIES, "Get", "ss", _ADAPTER, "Powered")

    async def disconnect(self, central: str) -> None:
        async with _attempt(f"disconnect {central}"):
            path = f"{self._adapter}/dev_{central.replace(':', '_')}"
            try:
                await self._call(path, _DEVICE, "Disconnect")
            except DBusError:
                if self._devices.get(path, {}).get("Connected"):
                    raise
                self.listener.on_disconnected(central)

    async def close(self) -> None:
        await self._gatt.close()

    async def _watch_bus(self) -> None:
        with contextlib.suppress(Exception):
            await self._gatt.bus.wait_for_disconnect()
        self.fail("the system bus went away")

    def _on_message(self, message: Message) -> Message | None:
        """Filter every D-Bus message.

        Returning a reply keeps the message from reaching bless, the GATT server library.
        """
        if message.message_type is MessageType.METHOD_CALL:
            if message.sender != self._owner:
                return Message.new_error(message, f"{_BUS}.Error.AccessDenied", "only for BlueZ")
            if message.interface == _AGENT and message.member in _AGENT_ACCEPTS:
                return Message.new_method_return(message)
            if message.interface == _AGENT:
                return Message.new_error(message, "org.bluez.Error.Rejected", "Just Works only")
        elif message.message_type is MessageType.SIGNAL and message.sender in (self._owner, _BUS):
            self._on_signal(message.member, message.path, message.body)
        return None

    def _on_signal(self, member: str, path: str, body: list[Any]) -> None:
        is_adapter = path == self._adapter
        match member, body:
            case "NameOwnerChanged", [name, old_owner, _] if name == _BLUEZ and old_owner:
                self.fail("bluetoothd stopped")
            case "InterfacesAdded", [added, interfaces] if _DEVICE in interfaces:
                self._update_device(added, interfaces[_DEVICE])
            case "InterfacesRemoved", [self._adapter, names] if _ADAPTER in names:
                self.fail(f"{self.settings.adapter} was removed")
            case "InterfacesRemoved", [removed, names] if _DEVICE in names:
                if self._devices.pop(removed, None) is not None:
                    self.listener.on_removed(address_of(removed))
            case "PropertiesChanged", [interface, changed, _] if interface == _DEVICE:
                self._update_device(path, changed)
            case "PropertiesChanged", [_, {"Powered": Variant(value=False)}, _] if is_adapter:
                self.fail(f"{self.settings.adapter} was switched off")

    def _update_device(self, path: str, changed: dict[str, Variant]) -> None:
        if not path.startswith(f"{self._adapter}/"):
            return
        device = self._devices.setdefault(path, {"Connected": False, "Trusted": False})
        before = dict(device)
        device.update({name: changed[name].value for name in before if name in changed})
        if device["Connected"] and device != before:
            self.listener.on_connected(address_of(path), trusted=device["Trusted"])
        elif before["Connected"] and not device["Connected"]:
            self.listener.on_disconnected(address_of(path))

    async def _call(
        self, path: str, interface: str, member: str, signature: str = "", *body: object
    ) -> Any:
        service = _BUS if path == _BUS_PATH else _BLUEZ
        call = Message(service, path, interface, member, signature=signature, body=list(body))
        reply = await self._gatt.bus.call(call)
        if reply.message_type is MessageType.ERROR:
            raise DBusError(reply.error_name, reply.body[0] if reply.body else reply.error_name)
        return reply.body


@contextlib.asynccontextmanager
async def _attempt(what: str) -> AsyncIterator[None]:
    """Turn any error or timeout into a RadioError that says "cannot <what>"."""
    try:
        async with asyncio.timeout(TIMEOUT_S):
            yield
    except TimeoutError:
        raise RadioError(f"cannot {what}: no answer within {TIMEOUT_S:g} s") from None
    except Exception as error:  # bless raises plain Exception instances.
        raise RadioError(f"cannot {what}: {str(error) or type(error).__name__}") from None
