"""A GATT server on bless 0.3.0, with workarounds for that library's gaps and bugs."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any, no_type_check

from bless import BlessServer, GATTAttributePermissions, GATTCharacteristicProperties
from bless.backends.bluezdbus.dbus.advertisement import BlueZLEAdvertisement, Type
from dbus_next import DBusError, Message, MessageType, PropertyAccess, Variant
from dbus_next.service import dbus_property, method

from protocols import ble
from transports.ble.backend import RadioListener, WriteRefusedError

MAX_NAME_BYTES = 29
"""The longest name that fits in a BLE scan response."""

_INTERVAL_MS = (100, 150)
_ADVERTISER = "org.bluez.LEAdvertisingManager1"


def address_of(device_path: str) -> str:
    """The Bluetooth address in a device's D-Bus object path."""
    return device_path.rpartition("/dev_")[2].replace("_", ":")


class _Advertisement(BlueZLEAdvertisement):  # type: ignore[misc]
    """Adds manufacturer data, and the Discoverable flag that a scan by service UUID requires."""

    def __init__(
        self, app: Any, content: ble.Advertisement, on_release: Callable[[], None]
    ) -> None:
        super().__init__(Type.PERIPHERAL, 1, app)
        self._on_release = on_release
        self._service_uuids = [ble.SERVICE_UUID]
        self._manufacturer_data = {ble.MANUFACTURER_ID: Variant("ay", content.ip4)}
        self._min_interval, self._max_interval = _INTERVAL_MS
        # BlueZ would cut a long name in the middle of a character.
        self._local_name = content.name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")

    # dbus-next reads annotations as D-Bus signatures, so these two cannot have Python types.
    @dbus_property(PropertyAccess.READ, "Discoverable")
    @no_type_check
    def discoverable(self) -> "b":  # noqa: F821
        return True

    @method()
    @no_type_check
    def Release(self):  # noqa: N802
        self._on_release()


class GattServer:
    """Serves btd's characteristic. `bus` and `adapter` are dbus-next objects, for direct calls."""

    def __init__(self, adapter_name: str) -> None:
        # bless builds D-Bus object paths from this name. The robot's own name is not used, because
        # it may contain characters that a path cannot.
        self._server = BlessServer("duck", adapter=adapter_name)
        self._advertisement: _Advertisement | None = None

    async def connect(self) -> None:
        await self._server.setup_task
        self.bus = self._server.bus
        self.adapter = self._server.adapter

    async def serve(self, listener: RadioListener) -> None:
        server = self._server
        flags = GATTCharacteristicProperties
        await server.add_new_service(ble.SERVICE_UUID)
        await server.add_new_characteristic(
            ble.SERVICE_UUID,
            ble.CHARACTERISTIC_UUID,
            # bless marks only `write` as encrypted, but BlueZ applies that to both kinds of write.
            flags.read | flags.write | flags.write_without_response | flags.notify,
            None,
            GATTAttributePermissions.readable | GATTAttributePermissions.write_encryption_required,
        )
        self._characteristic = server.get_characteristic(ble.CHARACTERISTIC_UUID)

        def start_notify(_: None) -> None:
            # bless adds to this list at each subscribe, but BlueZ reports only the last client's
            # unsubscribe. The list would grow without limit unless it were cleared.
            server.app.subscribed_characteristics.clear()
            listener.on_subscribed()

        self.bus.add_message_handler(partial(_handle_read_or_write, listener))
        server.app.StartNotify = start_notify
        server.app.StopNotify = lambda _: listener.on_unsubscribed()
        # `server.start` is not used, because it would also start bless's own advertisement.
        self.bus.export(server.app.path, server.app)
        await server.app.register(self.adapter)

    async def advertise(self, content: ble.Advertisement, on_release: Callable[[], None]) -> None:
        advertiser = self.adapter.get_interface(_ADVERTISER)
        if self._advertisement:
            with contextlib.suppress(DBusError):  # Raised if BlueZ has already dropped it.
                await advertiser.call_unregister_advertisement(self._advertisement.path)
            self.bus.unexport(self._advertisement.path)
        self._advertisement = _Advertisement(self._server.app, content, on_release)
        await self._server.app.set_name(self.adapter, content.name)
        self.bus.export(self._advertisement.path, self._advertisement)
        await advertiser.call_register_advertisement(self._advertisement.path, {})

    def notify(self, chunk: bytes) -> None:
        """Send one chunk.

        The caller must await a D-Bus call after every few chunks, so that the D-Bus socket drains.
        dbus-next disconnects if that socket fills.
        """
        self._characteristic.value = bytearray(chunk)
        self._server.update_value(ble.SERVICE_UUID, ble.CHARACTERISTIC_UUID)

    async def close(self) -> None:
        """Disconnect from D-Bus, which bless never does. BlueZ then drops our registrations."""
        self._server.setup_task.cancel()
        if bus := getattr(self._server, "bus", None):
            if bus.connected:
                bus.disconnect()
            with contextlib.suppress(Exception):
                await bus.wait_for_disconnect()
            bus._stream.close()
            bus._sock.close()


def _handle_read_or_write(listener: RadioListener, call: Message) -> Message | None:
    """Answer a GATT read or write, bypassing bless, whose callbacks get no device or MTU."""
    is_method_call = call.message_type is MessageType.METHOD_CALL
    if not is_method_call or call.member not in ("ReadValue", "WriteValue"):
        return None
    options = {name: variant.value for name, variant in call.body[-1].items()}
    central = address_of(options["device"])
    if call.member == "ReadValue":
        return Message.new_method_return(call, "ay", [listener.on_read(central)])
    try:
        listener.on_write(central, bytes(call.body[0]), options.get("mtu", ble.DEFAULT_MTU))
    except WriteRefusedError as refusal:
        return Message.new_error(call, "org.bluez.Error.NotPermitted", str(refusal))
    return Message.new_method_return(call)
