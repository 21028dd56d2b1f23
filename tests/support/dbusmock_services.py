"""python-dbusmock's fakes of logind, systemd, BlueZ and NetworkManager, on a private bus.

Each runs in its own process under the system's Python, because python-dbusmock needs compiled
modules that Debian's python3-dbusmock package supplies. Where a template lacks something that
configd uses, its class here adds that and says so.
"""

import json
import os
import signal
import subprocess
from functools import cache
from pathlib import Path

from dbus_fast import Message, MessageType, Variant, unpack_variants

from tests.support.waiting import require, wait_for

SYSTEM_PYTHON = "/usr/bin/python3"
MOCK = "org.freedesktop.DBus.Mock"
PROPERTIES = "org.freedesktop.DBus.Properties"


@cache
def _is_installed():
    command = [SYSTEM_PYTHON, "-I", "-c", "import dbusmock"]
    return Path(SYSTEM_PYTHON).exists() and not subprocess.run(command).returncode


class Dbusmock:
    """Use it with `with`. `path` is the service's main object."""

    template = ""
    name = ""
    path = ""

    def __init__(self, bus, **parameters):
        require(_is_installed(), "python3-dbusmock is not installed")
        self._bus = bus
        self._connection = bus.run(bus.connect())
        options = ["--system", "--template", self.template, "--parameters", json.dumps(parameters)]
        self._process = subprocess.Popen(
            [SYSTEM_PYTHON, "-I", "-m", "dbusmock", *options],
            env={**os.environ, **bus.env},
            stdout=subprocess.DEVNULL,
        )

    def __enter__(self):
        try:
            wait_for(self._is_on_the_bus, f"dbusmock's {self.template}")
            self.extend_template()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def extend_template(self):
        pass

    def stop(self):
        self._process.kill()
        self._process.wait()
        wait_for(lambda: not self._name_has_owner(), f"the bus to release {self.name}")

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def call(self, path, member, signature="", *arguments, destination=None):
        """Call `interface.Method`, and return its result if it has one."""
        interface, _, method = member.rpartition(".")
        message = Message(
            destination or self.name,
            path,
            interface,
            method,
            signature=signature,
            body=[*arguments],
        )
        reply = self._bus.run(self._connection.call(message))
        assert reply.message_type is MessageType.METHOD_RETURN, (reply.error_name, reply.body)
        return unpack_variants(reply.body[0]) if reply.body else None

    def calls(self, path=None):
        """The name and the arguments of each call that an object has received."""
        logged = self.call(path or self.path, f"{MOCK}.GetCalls")
        return [(method, *arguments) for _time, method, arguments in logged]

    def properties(self, path, interface):
        return self.call(path, f"{PROPERTIES}.GetAll", "s", interface)

    def update(self, path, interface, **typed_values):
        """Change properties. Each is given as (signature, value)."""
        for name, typed in typed_values.items():
            self.call(path, f"{PROPERTIES}.Set", "ssv", interface, name, Variant(*typed))

    def add_property(self, path, interface, name, signature, value):
        self.call(path, f"{MOCK}.AddProperty", "ssv", interface, name, Variant(signature, value))

    def add_method(self, path, member, signature, returns, code):
        """Add or replace a method. `code` is Python that reads `args` and assigns `ret`."""
        interface, _, method = member.rpartition(".")
        self.call(path, f"{MOCK}.AddMethod", "sssss", interface, method, signature, returns, code)

    def refuse(self, path, member, signature, error):
        """Make a method answer with the D-Bus error of this name."""
        code = f"raise dbus.exceptions.DBusException('refused', name={error!r})"
        self.add_method(path, member, signature, "", code)

    def _is_on_the_bus(self):
        assert self._process.poll() is None, "dbusmock exited"
        return self._name_has_owner()

    def _name_has_owner(self):
        bus = "org.freedesktop.DBus"
        return self.call("/", f"{bus}.NameHasOwner", "s", self.name, destination=bus)


class MockLogind(Dbusmock):
    """Adds `PowerOffWithFlags`, which the template lacks."""

    template = "logind"
    name = "org.freedesktop.login1"
    path = "/org/freedesktop/login1"
    manager = f"{name}.Manager"

    def extend_template(self):
        self.add_method(self.path, f"{self.manager}.PowerOffWithFlags", "t", "", "")

    def inhibit(self):
        """Refuse a plain power-off, as systemd 257 does while an inhibitor lock is held."""
        error = "org.freedesktop.DBus.Error.AccessDenied"
        self.refuse(self.path, f"{self.manager}.PowerOff", "b", error)

    def deny(self):
        """Answer as logind does to an account that polkit has not authorised."""
        error = "org.freedesktop.DBus.Error.InteractiveAuthorizationRequired"
        self.add_method(self.path, f"{self.manager}.CanReboot", "", "s", "ret = 'challenge'")
        self.refuse(self.path, f"{self.manager}.PowerOff", "b", error)
        self.refuse(self.path, f"{self.manager}.PowerOffWithFlags", "t", error)

    @property
    def power_calls(self):
        return [call for call in self.calls() if call[0] != "CanReboot"]


_LIST_UNITS_BY_NAMES = """
ret = []
for name in args[0]:
    unit = {"LoadState": "not-found", "ActiveState": "inactive"}
    if name in self.units:
        unit = objects[self.units[name]].GetAll("org.freedesktop.systemd1.Unit")
    ret.append((name, name, unit["LoadState"], unit["ActiveState"], "", "", "/unit", 0, "", "/"))
"""


class MockSystemd(Dbusmock):
    """Adds `ListUnitsByNames`, which the template lacks, over the template's own units."""

    template = "systemd"
    name = "org.freedesktop.systemd1"
    path = "/org/freedesktop/systemd1"

    def extend_template(self):
        member = f"{self.name}.Manager.ListUnitsByNames"
        self.add_method(self.path, member, "as", "a(ssssssouso)", _LIST_UNITS_BY_NAMES)

    def add_units(self, **active_states):
        for daemon, state in active_states.items():
            self.call(self.path, f"{MOCK}.AddMockUnit", "s", f"{daemon}.service")
            unit = self.call(self.path, f"{self.name}.Manager.GetUnit", "s", f"{daemon}.service")
            self.update(unit, f"{self.name}.Unit", ActiveState=("s", state))


_ADD_TEST_DEVICE = """
ret = self.AddDevice("hci0", args[0], args[1])
connect = "self.Set('org.bluez.Device1', 'Connected', True)"
objects[ret].AddMethod("org.bluez.Device1", "Connect", "", "", connect)
objects[ret].UpdateProperties("org.bluez.Device1", args[2])
"""


class MockBlueZ(Dbusmock):
    """One adapter. Makes `Connect` set the `Connected` property, which the template does not."""

    template = "bluez5"
    name = "org.bluez"
    path = "/"
    adapter = "/org/bluez/hci0"
    device = "org.bluez.Device1"

    def extend_template(self):
        self.call(self.path, "org.bluez.Mock.AddAdapter", "ss", "hci0", "robot")
        # The template's StartDiscovery fails unless a filter has been set.
        self.call(self.adapter, "org.bluez.Adapter1.SetDiscoveryFilter", "a{sv}", {})
        self.add_method(self.path, "org.bluez.Mock.AddTestDevice", "ssa{sv}", "s", _ADD_TEST_DEVICE)

    def add_device(self, mac, alias, **typed_values):
        """Returns the object path of a new device that is in range."""
        values = {name: Variant(*typed) for name, typed in typed_values.items()}
        # One call adds and completes the device, so that a search never sees it half made.
        return self.call(self.path, "org.bluez.Mock.AddTestDevice", "ssa{sv}", mac, alias, values)

    @property
    def devices(self):
        """The properties of each device, keyed by its address."""
        objects = self.call(self.path, "org.freedesktop.DBus.ObjectManager.GetManagedObjects")
        found = [each[self.device] for each in objects.values() if self.device in each]
        return {device["Address"]: device for device in found}

    @property
    def discovering(self):
        return self.properties(self.adapter, "org.bluez.Adapter1")["Discovering"]


_NM = "org.freedesktop.NetworkManager"
_WIRELESS = f"{_NM}.Device.Wireless"
_REQUEST_SCAN = f"""
changed = {{"LastScan": dbus.Int64(1)}}
self.EmitSignal("{PROPERTIES}", "PropertiesChanged", "sa{{sv}}as", ["{_WIRELESS}", changed, []])
"""
_ADD_AND_ACTIVATE_2 = f"""
profile, active = self.add_and_activate_connection(self, args[0], args[1], args[2])
objects[profile].AddMethod("{_NM}.Settings.Connection", "Save", "", "", "")
objects[args[1]].Set("{_WIRELESS}", "ActiveAccessPoint", args[2])
objects[active].EmitSignal("{_NM}.Connection.Active", "StateChanged", "uu", [2, 1])
ret = (profile, active, {{}})
"""


class MockNetworkManager(Dbusmock):
    """One wifi device, on which every join succeeds at once.

    The template imitates NetworkManager 0.9. This adds `AddAndActivateConnection2`, `Save`, the
    signals that end a scan and a join, and the device's access point and IP properties.
    """

    template = "networkmanager"
    name = _NM
    path = "/org/freedesktop"
    manager = "/org/freedesktop/NetworkManager"

    def extend_template(self):
        self.wifi = self.call(self.path, f"{MOCK}.AddWiFiDevice", "ssi", "wifi", "wlan0", 30)
        self._access_points = 0
        self.add_property(self.wifi, _WIRELESS, "ActiveAccessPoint", "o", "/")
        for name in ("Ip4Config", "Ip6Config"):
            self.add_property(self.wifi, f"{_NM}.Device", name, "o", "/")
        self.add_method(self.wifi, f"{_WIRELESS}.RequestScan", "a{sv}", "", _REQUEST_SCAN)
        member = f"{_NM}.AddAndActivateConnection2"
        self.add_method(self.manager, member, "a{sa{sv}}ooa{sv}", "ooa{sv}", _ADD_AND_ACTIVATE_2)

    def add_access_point(self, ssid, strength=50, security=0x100, privacy=False):
        """`security` is NM80211ApSecurityFlags, and the default is WPA2 personal."""
        self._access_points += 1
        name = f"ap{self._access_points}"
        text = ssid.decode().replace("\0", "")
        radio = ("02:00:00:00:00:02", 2, 2425, 5400)  # Address, mode, frequency and bit rate.
        arguments = (self.wifi, name, text, *radio, strength, security)
        path = self.call(self.path, f"{MOCK}.AddAccessPoint", "ssssuuuyu", *arguments)
        if b"\0" in ssid:  # A D-Bus string cannot hold a zero byte.
            self.update(path, f"{_NM}.AccessPoint", Ssid=("ay", ssid))
        if privacy:
            self.update(path, f"{_NM}.AccessPoint", Flags=("u", 1))

    @property
    def profiles(self):
        return self.call(f"{self.manager}/Settings", f"{_NM}.Settings.ListConnections")

    @property
    def activations(self):
        return [call for call in self.calls(self.manager) if "Activate" in call[0]]
