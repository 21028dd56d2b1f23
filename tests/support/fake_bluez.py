"""Fake bluetoothd daemons on private D-Buses: one for the robot, and one for a nearby laptop.

They copy the behaviour of real BlueZ that matters to btd, which `tests/vm` checks: a notification
reaches every subscriber, btd is not told who subscribed, and a bond keeps its subscription.
"""

import asyncio
import itertools
import json
import queue

from dbus_fast import DBusError, Message, MessageType, Variant

ADAPTER_PATH = "/org/bluez/hci0"
ADAPTER = "org.bluez.Adapter1"
DEVICE = "org.bluez.Device1"
SERVICE = "org.bluez.GattService1"
CHARACTERISTIC = "org.bluez.GattCharacteristic1"
GATT = "org.bluez.GattManager1"
ADVERTISER = "org.bluez.LEAdvertisingManager1"
PROPERTIES = "org.freedesktop.DBus.Properties"
OBJECTS = "org.freedesktop.DBus.ObjectManager"

# The methods that bless finds by introspection, with their D-Bus types. `>` marks a result.
INTROSPECTED = {
    OBJECTS: {"GetManagedObjects": ">a{oa{sa{sv}}}"},
    PROPERTIES: {"Set": "s s v"},
    GATT: {"RegisterApplication": "o a{sv}"},
    ADVERTISER: {"RegisterAdvertisement": "o a{sv}", "UnregisterAdvertisement": "o"},
}
SIGNATURES = {bool: "b", str: "s", list: "as", bytes: "ay", int: "q"}


def variants(**values):
    return {
        name: value if isinstance(value, Variant) else Variant(SIGNATURES[type(value)], value)
        for name, value in values.items()
    }


def device_path(address):
    return f"{ADAPTER_PATH}/dev_{address.replace(':', '_')}"


class Bluetoothd:
    """Owns `org.bluez`. A call goes to the coroutine `on_<Member>`, which returns its reply."""

    def __init__(self, bus):
        self.bus = bus
        self.objects = {}
        self._tasks = set()

    async def start(self):
        self.connection = await self.bus.connect()
        self.connection.add_message_handler(self._receive)
        await self.connection.request_name("org.bluez")

    async def stop(self):
        self.connection.disconnect()
        await self.connection.wait_for_disconnect()

    def add_adapter(self, **more_interfaces):
        adapter = variants(
            Address="02:00:00:00:00:FF",
            AddressType="public",
            Name="hci0",
            Alias="hci0",
            Modalias="usb:v1D6Bp0246d0542",
            Powered=False,
            Pairable=False,
            Discovering=False,
        )
        self.add(ADAPTER_PATH, {ADAPTER: adapter, **more_interfaces})

    def add(self, path, interfaces):
        self.objects[path] = interfaces
        self._signal("/", OBJECTS, "InterfacesAdded", "oa{sa{sv}}", path, interfaces)

    def change(self, path, interface, **values):
        changed = variants(**values)
        self.objects[path][interface].update(changed)
        self._signal(path, PROPERTIES, "PropertiesChanged", "sa{sv}as", interface, changed, [])

    def value(self, path, interface, name):
        return self.objects[path][interface][name].value

    async def call(self, to, path, interface, member, signature="", *body):
        message = Message(to, path, interface, member, signature=signature, body=list(body))
        reply = await self.connection.call(message)
        if reply.message_type is MessageType.ERROR:
            raise DBusError(reply.error_name, reply.body[0])
        return reply.body

    def on_signal(self, message):
        pass

    async def on_introspect(self, call):
        children = [path.rpartition("/") for path in self.objects]
        xml = "<node>" + "".join(f'<node name="{n}"/>' for at, _, n in children if at == call.path)
        for interface, methods in INTROSPECTED.items():
            xml += f'<interface name="{interface}">'
            for name, types in methods.items():
                xml += f'<method name="{name}">'
                for kind in types.split():
                    direction = "out" if kind.startswith(">") else "in"
                    xml += f'<arg type="{kind.lstrip(">")}" direction="{direction}"/>'
                xml += "</method>"
            xml += "</interface>"
        return "s", xml + "</node>"

    async def on_getmanagedobjects(self, _):
        return "a{oa{sa{sv}}}", self.objects

    async def on_getall(self, call):
        return "a{sv}", self.objects[call.path][call.body[0]]

    async def on_get(self, call):
        return "v", self.objects[call.path][call.body[0]][call.body[1]]

    async def on_set(self, call):
        self.change(call.path, call.body[0], **{call.body[1]: call.body[2]})

    def _signal(self, path, interface, member, signature, *body):
        self.connection.send(Message.new_signal(path, interface, member, signature, list(body)))

    def _receive(self, message):
        if message.message_type is MessageType.SIGNAL:
            self.on_signal(message)
        elif message.message_type is MessageType.METHOD_CALL:
            task = asyncio.create_task(self._answer(message))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            return True
        return False

    async def _answer(self, call):
        try:
            signature, *body = await getattr(self, f"on_{call.member.lower()}")(call) or ("",)
            reply = Message.new_method_return(call, signature, body)
        except DBusError as error:
            reply = Message.new_error(call, error.type, error.text)
        except (KeyError, AttributeError) as error:
            reply = Message.new_error(call, "org.freedesktop.DBus.Error.UnknownObject", str(error))
        self.connection.send(reply)


class RobotBluez(Bluetoothd):
    """The robot's bluetoothd. Each coroutine that takes an address is an action by that phone."""

    async def start(self, adapter=True):
        self.objects.clear()
        self.links = {}
        self.bonds = set()
        self.adverts_registered = 0
        self.adverts_refused = 0
        self.advertises_while_linked = True
        self._forget_btd()
        await super().start()
        for rule in ("member=PropertiesChanged", "member=NameOwnerChanged"):
            daemon = "org.freedesktop.DBus"
            await self.call(daemon, "/org/freedesktop/DBus", daemon, "AddMatch", "s", rule)
        if adapter:
            await self.plug_in()

    async def plug_in(self):
        self.add_adapter(**{GATT: {}, ADVERTISER: {}})

    async def set(self, path, interface, **values):
        self.change(path, interface, **values)

    async def connect(self, address, on_chunk, trusted=False):
        """`on_chunk` gets each notification, then None when the link drops."""
        self.links[address] = on_chunk
        if device_path(address) in self.objects:
            self.change(device_path(address), DEVICE, Connected=True)
        else:
            device = variants(Address=address, Connected=True, Trusted=trusted)
            self.add(device_path(address), {DEVICE: device})

    async def disconnect(self, address):
        if on_chunk := self.links.pop(address, None):
            on_chunk(None)
            self.change(device_path(address), DEVICE, Connected=False)
            if address not in self.bonds:
                await self.unsubscribe(address)

    async def ask_agent(self, member, signature, *body):
        await self.call(*self.agent, "org.bluez.Agent1", member, signature, *body)

    async def pair(self, address):
        assert self.value(ADAPTER_PATH, ADAPTER, "Pairable")
        await self.ask_agent("RequestAuthorization", "o", device_path(address))
        self.bonds.add(address)

    async def subscribe(self, address):
        if address not in self.subscribers:
            self.subscribers.add(address)
            await self._call_characteristic("StartNotify")

    async def unsubscribe(self, address):
        if address in self.subscribers:
            self.subscribers.remove(address)
            if not self.subscribers:
                await self._call_characteristic("StopNotify")

    async def read(self, address):
        options = {"device": Variant("o", device_path(address))}
        return bytes((await self._call_characteristic("ReadValue", "a{sv}", options))[0])

    async def write(self, address, data, mtu):
        if address not in self.links:
            raise DBusError("org.bluez.Error.Failed", "Not connected")
        if "encrypt-write" in self.flags and address not in self.bonds:
            raise DBusError("org.bluez.Error.NotPermitted", "Not paired")
        options = variants(device=Variant("o", device_path(address)), mtu=mtu)
        await self._call_characteristic("WriteValue", "aya{sv}", data, options)

    async def on_registeragent(self, call):
        self.capability = call.body[1]

    async def on_requestdefaultagent(self, call):
        self.agent = (call.sender, call.body[0])

    async def on_registerapplication(self, call):
        (objects,) = await self.call(call.sender, call.body[0], OBJECTS, "GetManagedObjects")
        for path, interfaces in objects.items():
            if SERVICE in interfaces:
                self.service_uuid = interfaces[SERVICE]["UUID"].value
            if found := interfaces.get(CHARACTERISTIC):
                self.characteristic = (call.sender, path)
                self.uuid = found["UUID"].value
                self.flags = found["Flags"].value

    async def on_registeradvertisement(self, call):
        if self.links and not self.advertises_while_linked:
            self.adverts_refused += 1
            raise DBusError("org.bluez.Error.Failed", "Failed to register advertisement")
        self.advert_at = (call.sender, call.body[0])
        arguments = (PROPERTIES, "GetAll", "s", "org.bluez.LEAdvertisement1")
        (properties,) = await self.call(*self.advert_at, *arguments)
        self.advert = {name: variant.value for name, variant in properties.items()}
        self.adverts_registered += 1

    async def on_unregisteradvertisement(self, _):
        pass  # `advert` keeps its value, so a test never sees None between two advertisements.

    async def on_disconnect(self, call):
        await self.disconnect(call.path.rpartition("dev_")[2].replace("_", ":"))

    def on_signal(self, message):
        if message.member == "NameOwnerChanged" and message.body[1] == self.characteristic[0]:
            self._forget_btd()
        if message.member == "PropertiesChanged" and message.body[0] == CHARACTERISTIC:
            for address in self.subscribers & self.links.keys():
                self.links[address](bytes(message.body[1]["Value"].value))

    def _forget_btd(self):
        self.advert = None
        self.characteristic = (None, None)
        self.subscribers = set()

    async def _call_characteristic(self, member, *arguments):
        return await self.call(*self.characteristic, CHARACTERISTIC, member, *arguments)


class Phone:
    """A phone that is connected to a RobotBluez. By default it is also paired and subscribed."""

    def __init__(self, bluez, number=1, *, pair=True, subscribe=True, trusted=False, mtu=23):
        self.address = f"02:00:00:00:00:{number:02X}"
        self.mtu = mtu
        self.chunks = []
        self._received = queue.Queue()
        self._unread = b""
        self._bluez = bluez
        self._ids = itertools.count()
        self.do(bluez.connect, self._on_chunk, trusted)
        if pair:
            self.do(bluez.pair)
        if subscribe:
            self.do(bluez.subscribe)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.do(self._bluez.disconnect)

    def do(self, action, *arguments):
        return self._bluez.bus.run(action(self.address, *arguments))

    def write(self, data):
        for start in range(0, len(data), self.mtu - 3):
            self.do(self._bluez.write, data[start : start + self.mtu - 3], self.mtu)

    def read(self):
        """The next line, or None when the link drops."""
        while b"\n" not in self._unread:
            if (chunk := self._received.get(timeout=120)) is None:
                return None
            self._unread += chunk
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line)

    def send(self, method, /, **params):
        call = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        self.write(json.dumps(call).encode() + b"\n")

    def call(self, method, /, **params):
        """The result, or the error."""
        self.send(method, **params)
        while "method" in (message := self.read()):
            pass
        return message["result"] if "result" in message else message["error"]

    def _on_chunk(self, chunk):
        self.chunks += [chunk] if chunk else []
        self._received.put(chunk)


class LaptopBluez(Bluetoothd):
    """A laptop's bluetoothd, on its own D-Bus. The only device that it can find is the robot."""

    ADDRESS = "02:00:00:00:00:AA"
    ROBOT = device_path("02:00:00:00:00:01")
    CHARACTERISTIC_PATH = f"{ROBOT}/service0001/char0002"

    def __init__(self, bus, robot):
        super().__init__(bus)
        self.robot = robot
        self._writing = asyncio.Lock()

    async def start(self):
        await super().start()
        self._loop = asyncio.get_running_loop()
        self.add_adapter()
        self.change(ADAPTER_PATH, ADAPTER, Powered=True)

    async def on_setdiscoveryfilter(self, _):
        pass

    async def on_stopdiscovery(self, _):
        pass

    async def on_startdiscovery(self, _):
        advert = self.robot.advert
        flags = ("Paired", "Bonded", "Trusted", "Blocked", "LegacyPairing")
        device = variants(
            Address="02:00:00:00:00:01",
            AddressType="public",
            Name=advert["LocalName"],
            Alias=advert["LocalName"],
            Adapter=Variant("o", ADAPTER_PATH),
            UUIDs=advert["ServiceUUIDs"],
            ManufacturerData=Variant("a{qv}", advert["ManufacturerData"]),
            RSSI=Variant("n", -50),
            **dict.fromkeys((*flags, "Connected", "ServicesResolved"), False),
        )
        self.add(self.ROBOT, {DEVICE: device})

    async def on_connect(self, _):
        await self._on_robot_bus(self.robot.connect, self._on_chunk_threadsafe)
        service = self.CHARACTERISTIC_PATH.rpartition("/")[0]
        owner = Variant("o", self.ROBOT)
        self.add(
            service, {SERVICE: variants(UUID=self.robot.service_uuid, Primary=True, Device=owner)}
        )
        flags = [flag.removeprefix("encrypt-") for flag in self.robot.flags]
        characteristic = variants(
            UUID=self.robot.uuid, Service=Variant("o", service), Flags=flags, MTU=23
        )
        self.add(self.CHARACTERISTIC_PATH, {CHARACTERISTIC: characteristic})
        self.change(self.ROBOT, DEVICE, Connected=True, ServicesResolved=True)

    async def on_disconnect(self, _):
        await self.disconnect_robot()

    async def disconnect_robot(self):
        await self._on_robot_bus(self.robot.disconnect)

    async def on_readvalue(self, _):
        return "ay", await self._on_robot_bus(self.robot.read)

    async def on_startnotify(self, _):
        await self._on_robot_bus(self.robot.subscribe)

    async def on_stopnotify(self, _):
        await self._on_robot_bus(self.robot.unsubscribe)

    async def on_writevalue(self, call):
        async with self._writing:
            if self.ADDRESS not in self.robot.bonds:  # BlueZ pairs when a write needs it.
                await self._on_robot_bus(self.robot.pair)
            await self._on_robot_bus(self.robot.write, bytes(call.body[0]), 23)

    async def _on_robot_bus(self, action, *arguments):
        return await asyncio.to_thread(self.robot.bus.run, action(self.ADDRESS, *arguments))

    def _on_chunk_threadsafe(self, chunk):
        self._loop.call_soon_threadsafe(self._on_chunk, chunk)

    def _on_chunk(self, chunk):
        if chunk is None:
            self.change(self.ROBOT, DEVICE, Connected=False, ServicesResolved=False)
        else:
            self.change(self.CHARACTERISTIC_PATH, CHARACTERISTIC, Value=chunk)
