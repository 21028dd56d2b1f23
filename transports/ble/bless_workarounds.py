"""A GATT server on bless 0.3.0, with a workaround for each thing that it lacks or gets wrong."""

import contextlib
from collections.abc import Callable
from typing import Any

from bless import BlessServer, GATTAttributePermissions, GATTCharacteristicProperties
from bless.backends.bluezdbus.dbus.advertisement import BlueZLEAdvertisement, Type
from dbus_next import DBusError, Message, PropertyAccess, Variant
from dbus_next.service import dbus_property, method

from protocols import ble

MAX_NAME_BYTES = 29
"""What a scan response holds."""

_INTERVAL_MS = (100, 150)
_ADVERTISER = "org.bluez.LEAdvertisingManager1"


def _signed(**signatures: str) -> Callable[[Any], Any]:
    """dbus-next reads D-Bus signatures from annotations, where no type checker can follow."""

    def sign(function: Any) -> Any:
        function.__annotations__ = {"return": signatures["returns"]} if signatures else {}
        return function

    return sign


class _Advertisement(BlueZLEAdvertisement):  # type: ignore[misc]
    """bless offers no manufacturer data, and a scan by service ignores one not discoverable."""

    def __init__(self, app: Any, content: ble.Advertisement, released: Callable[[], None]) -> None:
        super().__init__(Type.PERIPHERAL, 1, app)
        self._released = released
        self._service_uuids = [ble.SERVICE_UUID]
        self._manufacturer_data = {ble.MANUFACTURER_ID: Variant("ay", content.ip4)}
        self._min_interval, self._max_interval = _INTERVAL_MS
        # BlueZ would cut a long name in the middle of a character.
        self._local_name = content.name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")

    @dbus_property(PropertyAccess.READ, "Discoverable")  # type: ignore[untyped-decorator]
    @_signed(returns="b")
    def discoverable(self) -> bool:
        return True

    @method()  # type: ignore[untyped-decorator]
    @_signed()
    def Release(self) -> None:  # noqa: N802
        self._released()


class GattServer:
    """Our one characteristic. `bus` and `adapter` are dbus-next's, for what bless leaves alone."""

    def __init__(self, adapter_name: str) -> None:
        # The name is only for object paths, which bless would build from any text at all.
        self._server = BlessServer("duck", adapter=adapter_name)
        self._options: dict[str, Variant] = {}
        self._advertisement: _Advertisement | None = None

    async def connect(self) -> None:
        await self._server.setup_task
        self.bus, self.adapter = self._server.bus, self._server.adapter

    async def serve(
        self,
        *,
        read: Callable[[str], bytes],
        write: Callable[[str, bytes, int], None],
        subscribed: Callable[[], None],
        unsubscribed: Callable[[], None],
    ) -> None:
        """`read` and `write` get the device's object path first; `write` the MTU last."""
        server, properties = self._server, GATTCharacteristicProperties
        await server.add_new_service(ble.SERVICE_UUID)
        await server.add_new_characteristic(
            ble.SERVICE_UUID,
            ble.CHARACTERISTIC_UUID,
            # bless attaches encryption to `write` alone, and BlueZ extends it to the other kind.
            properties.read
            | properties.write
            | properties.write_without_response
            | properties.notify,
            None,
            GATTAttributePermissions.readable | GATTAttributePermissions.write_encryption_required,
        )
        self._characteristic = server.get_characteristic(ble.CHARACTERISTIC_UUID)

        def start_notify(_: None) -> None:
            # bless adds to this list at each subscription, but BlueZ reports only the last end.
            server.app.subscribed_characteristics.clear()
            subscribed()

        def take_write(message: Message) -> Message | None:
            # Not in bless's callback, where dbus-next logs each refusal with a traceback.
            if message.member != "WriteValue":
                return None
            write(self._device(), bytes(message.body[0]), self._mtu())
            return Message.new_method_return(message)

        self.bus.add_message_handler(self._note_options)
        self.bus.add_message_handler(take_write)
        server.read_request_func = lambda _: read(self._device())
        server.app.StartNotify, server.app.StopNotify = start_notify, lambda _: unsubscribed()
        # Not `server.start`, which would advertise in its own way.
        self.bus.export(server.app.path, server.app)
        await server.app.register(self.adapter)

    async def advertise(self, content: ble.Advertisement, released: Callable[[], None]) -> None:
        advertiser = self.adapter.get_interface(_ADVERTISER)
        if self._advertisement:
            with contextlib.suppress(DBusError):  # BlueZ has dropped one that it could not start.
                await advertiser.call_unregister_advertisement(self._advertisement.path)
            self.bus.unexport(self._advertisement.path)
        self._advertisement = _Advertisement(self._server.app, content, released)
        await self._server.app.set_name(self.adapter, content.name)
        self.bus.export(self._advertisement.path, self._advertisement)
        await advertiser.call_register_advertisement(self._advertisement.path, {})

    def notify(self, chunk: bytes) -> None:
        """dbus-next drops the bus if its socket fills: send a few, then await some call."""
        self._characteristic.value = bytearray(chunk)
        self._server.update_value(ble.SERVICE_UUID, ble.CHARACTERISTIC_UUID)

    async def close(self) -> None:
        """Leave the bus, at which BlueZ drops all that we registered. bless never would."""
        self._server.setup_task.cancel()
        if bus := getattr(self._server, "bus", None):
            if bus.connected:
                bus.disconnect()
            with contextlib.suppress(Exception):
                await bus.wait_for_disconnect()
            bus._stream.close()
            bus._sock.close()

    def _note_options(self, message: Message) -> None:
        """bless keeps the caller and the MTU from its callbacks. This sees each call first."""
        if message.member in ("ReadValue", "WriteValue"):
            self._options = message.body[-1]

    def _device(self) -> str:
        return str(self._options["device"].value)

    def _mtu(self) -> int:
        return int(self._options["mtu"].value) if "mtu" in self._options else ble.DEFAULT_MTU
