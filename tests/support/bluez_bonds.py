"""A stand-in BlueZ that searches and pairs. Like the real one, it asks its caller's agent."""

import asyncio
from dataclasses import dataclass, field

from dbus_fast import DBusError, Message, MessageType

from tests.support.dbus_stand_in import PROPERTIES, DbusStandIn, dbus_method, variants

HCI = "/org/bluez/hci0"
ADAPTER, DEVICE = "org.bluez.Adapter1", "org.bluez.Device1"
GAMEPAD = {"Appearance": ("q", 0x03C4)}
CLASSIC_GAMEPAD = {"Class": ("u", 0x002508)}
PHONE = {"Icon": ("s", "phone")}


@dataclass
class FakeDevice:
    mac: str
    name: str
    looks: dict = field(default_factory=dict)
    pairing: bool = False
    paired: bool = False
    trusted: bool = False
    connected: bool = False
    asleep: bool = False
    refuses_with: str | None = None

    @property
    def path(self):
        return f"{HCI}/dev_{self.mac.replace(':', '_')}"


class BlueZ(DbusStandIn):
    name = "org.bluez"

    def __init__(self, bus, gadgets=()):
        super().__init__(bus)
        self.gadgets = list(gadgets)
        self.adapter = {"Powered": True, "Pairable": True}
        self.has_adapter = True
        self.searchers = set()
        self.stranger_admitted = None
        """Whether the agent, during a pairing, approved of some other device."""
        self._agents = {}
        self._heard = set()

    def objects(self):
        if not self.has_adapter:
            return {"/org/bluez": {"org.bluez.AgentManager1": {}}}
        tree = {HCI: {ADAPTER: variants(**{k: ("b", v) for k, v in self.adapter.items()})}}
        for gadget in self.gadgets:
            audible = gadget.pairing and bool(self.searchers)
            if audible:
                self._heard.add(gadget.mac)
            if gadget.paired or gadget.mac in self._heard:
                tree[gadget.path] = {
                    DEVICE: variants(
                        Address=("s", gadget.mac),
                        Alias=("s", gadget.name),
                        Paired=("b", gadget.paired),
                        Trusted=("b", gadget.trusted),
                        Connected=("b", gadget.connected),
                        **gadget.looks,
                        **({"RSSI": ("n", -50)} if audible else {}),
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
            self._gadget(call.path).trusted = value.value

    @dbus_method(f"{ADAPTER}.StartDiscovery")
    def _start_discovery(self, call):
        if not self.adapter["Powered"]:
            raise DBusError("org.bluez.Error.NotReady", "Resource Not Ready")
        self.searchers.add(call.sender)

    @dbus_method(f"{ADAPTER}.StopDiscovery")
    def _stop_discovery(self, call):
        self.searchers.discard(call.sender)

    @dbus_method(f"{ADAPTER}.RemoveDevice", "o")
    def _remove(self, _, path):
        gadget = self._gadget(path)
        gadget.paired = gadget.trusted = gadget.connected = False
        self._heard.discard(gadget.mac)

    @dbus_method("org.bluez.AgentManager1.RegisterAgent", "os")
    def _register(self, call, path, _capability):
        self._agents[call.sender] = path

    @dbus_method(f"{DEVICE}.Pair")
    async def _pair(self, call):
        gadget = self._gadget(call.path)
        if gadget.paired:
            raise DBusError("org.bluez.Error.AlreadyExists", "Already Exists")
        while gadget.asleep:
            await asyncio.sleep(0.01)
        self.stranger_admitted = await self._ask(call.sender, f"{HCI}/dev_02_00_00_00_00_99")
        if gadget.refuses_with or not await self._ask(call.sender, gadget.path):
            error = gadget.refuses_with or "AuthenticationFailed"
            raise DBusError(f"org.bluez.Error.{error}", error)
        gadget.paired, gadget.pairing = self.adapter["Pairable"], False

    @dbus_method(f"{DEVICE}.Connect")
    def _connect(self, call):
        gadget = self._gadget(call.path)
        if gadget.asleep:
            raise DBusError("org.bluez.Error.Failed", "br-connection-page-timeout")
        gadget.connected = True

    async def _ask(self, owner, device):
        if owner not in self._agents:
            return False
        question = Message(owner, self._agents[owner], "org.bluez.Agent1", "RequestAuthorization",
                           signature="o", body=[device])  # fmt: skip
        return (await self.connection.call(question)).message_type is MessageType.METHOD_RETURN

    def _gadget(self, path):
        return next(gadget for gadget in self.gadgets if gadget.path == path)
