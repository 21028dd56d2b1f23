"""A fake BlueZ, for the pairing tests that python-dbusmock cannot run.

dbusmock's `Pair` never asks the caller's agent, ignores `Powered` and `Pairable`, and cannot stay
pending while other calls are answered. This fake does all three, as the real BlueZ does.
"""

import asyncio
from dataclasses import dataclass, field

from dbus_fast import DBusError, Message, MessageType

from tests.support.dbus_stand_in import PROPERTIES, DbusStandIn, dbus_method, variants

HCI = "/org/bluez/hci0"
ADAPTER = "org.bluez.Adapter1"
DEVICE = "org.bluez.Device1"
GAMEPAD = {"Appearance": ("q", 0x03C4)}
CLASSIC_GAMEPAD = {"Class": ("u", 0x002508)}
PHONE = {"Icon": ("s", "phone")}


@dataclass
class FakeDevice:
    mac: str
    name: str
    properties: dict = field(default_factory=dict)
    pairing: bool = False
    paired: bool = False
    trusted: bool = False
    connected: bool = False
    asleep: bool = False

    @property
    def path(self):
        return f"{HCI}/dev_{self.mac.replace(':', '_')}"


class BlueZ(DbusStandIn):
    name = "org.bluez"

    def __init__(self, bus, devices=()):
        super().__init__(bus)
        self.devices = list(devices)
        self.adapter = {"Powered": True, "Pairable": True}
        self.has_adapter = True
        self.discovery_clients = set()
        self.other_device_approved = None
        """Whether the agent approved a different device during the last pairing."""
        self._agents = {}
        self._known = set()

    def objects(self):
        if not self.has_adapter:
            return {"/org/bluez": {"org.bluez.AgentManager1": {}}}
        tree = {HCI: {ADAPTER: variants(**{k: ("b", v) for k, v in self.adapter.items()})}}
        for device in self.devices:
            discovered = device.pairing and bool(self.discovery_clients)
            if discovered:
                self._known.add(device.mac)
            if device.paired or device.mac in self._known:
                tree[device.path] = {
                    DEVICE: variants(
                        Address=("s", device.mac),
                        Alias=("s", device.name),
                        Paired=("b", device.paired),
                        Trusted=("b", device.trusted),
                        Connected=("b", device.connected),
                        **device.properties,
                        **({"RSSI": ("n", -50)} if discovered else {}),
                    )
                }
        return tree

    @dbus_method("org.freedesktop.DBus.ObjectManager.GetManagedObjects", "", "a{oa{sa{sv}}}")
    def _managed(self, _):
        return [self.objects()]

    @dbus_method(f"{PROPERTIES}.Set", "ssv")
    def _set(self, call, interface, name, value):
        if interface == ADAPTER:
            self.adapter[name] = value.value
        elif name == "Trusted":
            self._device(call.path).trusted = value.value

    @dbus_method(f"{ADAPTER}.StartDiscovery")
    def _start_discovery(self, call):
        if not self.adapter["Powered"]:
            raise DBusError("org.bluez.Error.NotReady", "Resource Not Ready")
        self.discovery_clients.add(call.sender)

    @dbus_method(f"{ADAPTER}.StopDiscovery")
    def _stop_discovery(self, call):
        self.discovery_clients.discard(call.sender)

    @dbus_method("org.bluez.AgentManager1.RegisterAgent", "os")
    def _register(self, call, path, _capability):
        self._agents[call.sender] = path

    @dbus_method(f"{DEVICE}.Pair")
    async def _pair(self, call):
        device = self._device(call.path)
        if device.paired:
            raise DBusError("org.bluez.Error.AlreadyExists", "Already Exists")
        while device.asleep:
            await asyncio.sleep(0.01)
        self.other_device_approved = await self._ask_agent(
            call.sender, f"{HCI}/dev_02_00_00_00_00_99"
        )
        if not await self._ask_agent(call.sender, device.path):
            raise DBusError("org.bluez.Error.AuthenticationFailed", "Authentication Failed")
        device.paired = self.adapter["Pairable"]
        device.pairing = False

    @dbus_method(f"{DEVICE}.Connect")
    def _connect(self, call):
        device = self._device(call.path)
        if device.asleep:
            raise DBusError("org.bluez.Error.Failed", "br-connection-page-timeout")
        device.connected = True

    async def _ask_agent(self, owner, device_path):
        if owner not in self._agents:
            return False
        question = Message(owner, self._agents[owner], "org.bluez.Agent1", "RequestAuthorization",
                           signature="o", body=[device_path])  # fmt: skip
        return (await self.connection.call(question)).message_type is MessageType.METHOD_RETURN

    def _device(self, path):
        return next(device for device in self.devices if device.path == path)
