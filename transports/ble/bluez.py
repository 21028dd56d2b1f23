"""The radio on a real board: BlueZ, over the system bus."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any, NoReturn

from dbus_next import DBusError, Message, MessageType, Variant

from protocols.ble import Advertisement
from transports.ble.backend import Radio, RadioError, WriteRefusedError
from transports.ble.bless_workarounds import GattServer

DEADLINE_S = 30.0

_BLUEZ, _BUS = "org.bluez", "org.freedesktop.DBus"
_ADAPTER, _DEVICE = "org.bluez.Adapter1", "org.bluez.Device1"
_PROPERTIES, _OBJECTS = f"{_BUS}.Properties", f"{_BUS}.ObjectManager"
_AGENT, _AGENT_PATH = "org.bluez.Agent1", "/org/bluez/duck/agent"
_SIGNALS = (
    f"type=signal,sender={_BUS},member=NameOwnerChanged,arg0={_BLUEZ}",
    f"type=signal,sender={_BLUEZ},interface={_OBJECTS}",
    f"type=signal,sender={_BLUEZ},member=PropertiesChanged,arg0={_ADAPTER}",
    f"type=signal,sender={_BLUEZ},member=PropertiesChanged,arg0={_DEVICE}",
)
# Just Works, and nothing else: above all, a stranger's bond opens no profile such as a keyboard's.
_AGENT_ACCEPTS = ("RequestAuthorization", "Cancel", "Release")


class BluezRadio(Radio):
    async def open(self) -> None:
        self._failure = asyncio.Queue[str]()
        self._devices: dict[str, dict[str, bool]] = {}
        self._owner: str | None = None
        self._gatt = GattServer(self.settings.adapter)
        async with _attempt("reach BlueZ (is bluetoothd running, with an adapter?)"):
            await self._gatt.connect()
            self._path: str = self._gatt.adapter.path
            self._gatt.bus.add_message_handler(self._hear)
            for rule in _SIGNALS:
                await self._call_bus("AddMatch", rule)
            (self._owner,) = await self._call_bus("GetNameOwner", _BLUEZ)
        async with _attempt(f"power {self.settings.adapter} (see rfkill)"):
            for switch in ("Powered", "Pairable"):
                on = Variant("b", True)
                await self._call(self._path, _PROPERTIES, "Set", "ssv", _ADAPTER, switch, on)
        async with _attempt("register with BlueZ"):
            (objects,) = await self._call("/", _OBJECTS, "GetManagedObjects")
            for path, interfaces in objects.items():
                if _DEVICE in interfaces:
                    self._update_device(path, interfaces[_DEVICE])
            agents = ("/org/bluez", "org.bluez.AgentManager1")
            await self._call(*agents, "RegisterAgent", "os", _AGENT_PATH, "NoInputNoOutput")
            await self._call(*agents, "RequestDefaultAgent", "o", _AGENT_PATH)
            await self._gatt.serve(
                read=lambda path: self.listener.on_read(_central(path)),
                write=self._write,
                subscribed=self.listener.on_subscribed,
                unsubscribed=self.listener.on_unsubscribed,
            )

    async def watch(self) -> NoReturn:
        async def watch_bus() -> None:
            with contextlib.suppress(Exception):
                await asyncio.shield(self._gatt.bus.wait_for_disconnect())
            self._fail("the system bus went away")

        watching = asyncio.create_task(watch_bus())
        try:
            raise RadioError(await self._failure.get())
        finally:
            watching.cancel()

    async def advertise(self, advertisement: Advertisement) -> None:
        async with _attempt("advertise"):
            await self._gatt.advertise(advertisement, lambda: self._fail("BlueZ ended the advert"))

    async def notify(self, chunks: Sequence[bytes]) -> None:
        async with _attempt("notify"):
            for chunk in chunks:
                self._gatt.notify(chunk)
            # Signals are not acknowledged, but BlueZ answers this only once it has read them.
            await self._call(self._path, _PROPERTIES, "Get", "ss", _ADAPTER, "Powered")

    async def disconnect(self, central: str) -> None:
        async with _attempt(f"disconnect {central}"):
            path = f"{self._path}/dev_{central.replace(':', '_')}"
            try:
                await self._call(path, _DEVICE, "Disconnect")
            except DBusError:
                if self._devices.get(path, {}).get("Connected"):
                    raise
                self.listener.on_disconnected(central)

    async def close(self) -> None:
        await self._gatt.close()

    def _write(self, path: str, data: bytes, mtu: int) -> None:
        try:
            self.listener.on_write(_central(path), data, mtu)
        except WriteRefusedError as refusal:
            raise DBusError("org.bluez.Error.NotPermitted", str(refusal)) from None

    def _hear(self, message: Message) -> Message | None:
        """Sees every message before bless does. Returns the reply to one that stops here."""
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
        match member, body:
            case "NameOwnerChanged", [name, earlier, _] if name == _BLUEZ and earlier:
                self._fail("bluetoothd stopped")
            case "InterfacesAdded", [added, interfaces] if _DEVICE in interfaces:
                self._update_device(added, interfaces[_DEVICE])
            case "InterfacesRemoved", [removed, names] if (
                removed == self._path and _ADAPTER in names
            ):
                self._fail(f"{self.settings.adapter} was removed")
            case "InterfacesRemoved", [removed, names] if _DEVICE in names:
                if self._devices.pop(removed, None) is not None:
                    self.listener.on_removed(_central(removed))
            case "PropertiesChanged", [interface, changed, _] if interface == _DEVICE:
                self._update_device(path, changed)
            case "PropertiesChanged", [_, {"Powered": on}, _] if (
                path == self._path and not on.value
            ):
                self._fail(f"{self.settings.adapter} was switched off")

    def _update_device(self, path: str, changed: dict[str, Variant]) -> None:
        if not path.startswith(f"{self._path}/"):
            return
        device = self._devices.setdefault(path, {"Connected": False, "Trusted": False})
        before = dict(device)
        device.update({name: changed[name].value for name in before if name in changed})
        if device["Connected"] and device != before:
            self.listener.on_connected(_central(path), trusted=device["Trusted"])
        elif before["Connected"] and not device["Connected"]:
            self.listener.on_disconnected(_central(path))

    def _fail(self, reason: str) -> None:
        self._failure.put_nowait(reason)

    async def _call_bus(self, member: str, argument: str) -> Any:
        return await self._call("/org/freedesktop/DBus", _BUS, member, "s", argument, to=_BUS)

    async def _call(
        self,
        path: str,
        interface: str,
        member: str,
        signature: str = "",
        *body: object,
        to: str = _BLUEZ,
    ) -> Any:
        call = Message(to, path, interface, member, signature=signature, body=list(body))
        reply = await self._gatt.bus.call(call)
        if reply.message_type is MessageType.ERROR:
            raise DBusError(reply.error_name, reply.body[0] if reply.body else reply.error_name)
        return reply.body


def _central(path: str) -> str:
    return path.rpartition("/dev_")[2].replace("_", ":")


@contextlib.asynccontextmanager
async def _attempt(what: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(DEADLINE_S):
            yield
    except TimeoutError:
        raise RadioError(f"cannot {what}: no answer within {DEADLINE_S:g} s") from None
    except Exception as error:  # bless raises Exception itself.
        raise RadioError(f"cannot {what}: {str(error) or type(error).__name__}") from None
