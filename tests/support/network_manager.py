"""A stand-in NetworkManager, which sends the signals that 1.42 sends for a join."""

import asyncio
import itertools
from dataclasses import dataclass

from dbus_fast import DBusError, Variant, unpack_variants

from tests.support.dbus_stand_in import PROPERTIES, DbusStandIn, dbus_method, variants

NM, ROOT = "org.freedesktop.NetworkManager", "/org/freedesktop/NetworkManager"
WIRED, WIFI = f"{ROOT}/Devices/1", f"{ROOT}/Devices/2"
WIRELESS, PROFILE = f"{NM}.Device.Wireless", f"{NM}.Settings.Connection"
WPA2, WPA3, ENTERPRISE = 0x188, 0x488, 0x288


@dataclass
class Router:
    ssid: bytes
    psk: str | None = None
    signal: int = 50
    rsn: int = WPA2
    privacy: bool = True
    hidden: bool = False
    fails_with: int | None = None
    """A device reason."""


@dataclass
class Saved:
    sections: dict
    volatile: bool = False

    @property
    def plain(self):
        return unpack_variants(self.sections)

    @property
    def ssid(self):
        return bytes(self.plain["802-11-wireless"]["ssid"])

    @property
    def security(self):
        return self.plain.get("802-11-wireless-security", {})


class NetworkManager(DbusStandIn):
    """It never rejoins a network by itself, so a test sees what configd did."""

    name = NM

    def __init__(self, bus, routers=()):
        super().__init__(bus)
        self.routers = list(routers)
        self.profiles = {}
        self.state = 30
        self.stalled = False
        """Joins wait in the middle while this is set."""
        self._revealed = set()
        self._numbers = itertools.count(1)
        self._active = self._profile = self._router = self._activation = None

    @property
    def joined(self):
        return self._router.ssid if self.state == 100 else None

    def keys(self):
        """Each profile's name and password."""
        return sorted((p.ssid, p.security.get("psk")) for p in list(self.profiles.values()))

    def on_start(self):
        self.profiles = {path: p for path, p in self.profiles.items() if not p.volatile}
        self._active = self._profile = self._router = None
        self.state = 30

    def objects(self):
        point = self._point_path(self._router) if self._router else "/"
        addresses = {
            "IP4Config": ["192.0.2.10"],
            "IP6Config": ["fe80::1", "2001:db8::10"],
        }
        tree = {
            WIRED: {f"{NM}.Device": variants(DeviceType=("u", 1), Interface=("s", "eth0"))},
            WIFI: {
                f"{NM}.Device": variants(
                    DeviceType=("u", 2),
                    Interface=("s", "wlan0"),
                    HwAddress=("s", "02:00:00:00:00:01"),
                    State=("u", self.state),
                    ActiveConnection=("o", self._active or "/"),
                    Ip4Config=("o", f"{ROOT}/IP4Config/1"),
                    Ip6Config=("o", f"{ROOT}/IP6Config/1"),
                ),
                WIRELESS: variants(ActiveAccessPoint=("o", point)),
            },
        }
        for kind, each in addresses.items():
            data = [variants(address=("s", address), prefix=("u", 24)) for address in each]
            tree[f"{ROOT}/{kind}/1"] = {f"{NM}.{kind}": variants(AddressData=("aa{sv}", data))}
        if self._active:
            active = variants(Connection=("o", self._profile))
            tree[self._active] = {f"{NM}.Connection.Active": active}
        for router in self.routers:
            named = not router.hidden or router.ssid in self._revealed
            tree[self._point_path(router)] = {
                f"{NM}.AccessPoint": variants(
                    Ssid=("ay", router.ssid if named else b""),
                    Strength=("y", router.signal),
                    Flags=("u", int(router.privacy)),
                    WpaFlags=("u", 0),
                    RsnFlags=("u", router.rsn),
                )
            }
        return tree

    @dbus_method(f"{NM}.GetDevices", "", "ao")
    def _devices(self, _):
        return [[WIRED, WIFI]]

    @dbus_method(f"{WIRELESS}.GetAllAccessPoints", "", "ao")
    def _points(self, _):
        # The last has gone by the time that it is asked about.
        return [[*map(self._point_path, self.routers), f"{ROOT}/AccessPoint/9999"]]

    @dbus_method(f"{WIRELESS}.RequestScan", "a{sv}")
    def _scan(self, _, options):
        if not (self.state == 30 or self.state == 100):
            raise DBusError(f"{NM}.Device.NotAllowed", "Scanning not allowed while activating")
        self.spawn(self._finish_scan(unpack_variants(options).get("ssids", [])))

    @dbus_method(f"{NM}.Settings.ListConnections", "", "ao")
    def _list(self, _):
        return [list(self.profiles)]

    @dbus_method(f"{PROFILE}.GetSettings", "", "a{sa{sv}}")
    def _settings(self, call):
        sections = self._saved(call.path).sections
        return [{n: {k: v for k, v in s.items() if k != "psk"} for n, s in sections.items()}]

    @dbus_method(f"{PROFILE}.Save")
    def _save(self, call):
        self._saved(call.path).volatile = False

    @dbus_method(f"{PROFILE}.Delete")
    def _delete(self, call):
        self._saved(call.path)
        del self.profiles[call.path]
        if call.path == self._profile:
            self._leave(38)

    @dbus_method(f"{NM}.AddAndActivateConnection2", "a{sa{sv}}ooa{sv}", "ooa{sv}")
    def _add_and_activate(self, call, sections, device, point, options):
        if point not in self.objects():
            raise DBusError(f"{NM}.Device.SpecificObjectNotFound", "not in the scan list")
        path = f"{ROOT}/Settings/{next(self._numbers)}"
        self.profiles[path] = Saved(sections, unpack_variants(options).get("persist") == "volatile")
        return [path, *self._activate(call, path, device, point), {}]

    @dbus_method(f"{NM}.ActivateConnection", "ooo", "o")
    def _activate(self, _, profile, device, _point):
        saved = self._saved(profile)
        if device != WIFI:
            raise DBusError(f"{NM}.UnknownDevice", "not a wifi device")
        if self._active:
            self._leave(60)
        self._profile, self._active = profile, f"{ROOT}/ActiveConnection/{next(self._numbers)}"
        self._activation = self.spawn(self._join(saved))
        return [self._active]

    async def _finish_scan(self, probes):
        await asyncio.sleep(0.01)
        self._revealed.update(map(bytes, probes))
        changed = {"LastScan": Variant("x", next(self._numbers))}
        self.emit(WIFI, f"{PROPERTIES}.PropertiesChanged", "sa{sv}as", WIRELESS, changed, [])

    async def _join(self, saved):
        self._router = router = next((r for r in self.routers if r.ssid == saved.ssid), None)
        self._tell_active(1, 1)
        for state in (40, 50, 60, 40, 50):  # A good join asks for secrets too.
            self._enter(state)
        await asyncio.sleep(0.01)
        while self.stalled:
            await asyncio.sleep(0.01)
        if reason := _fault(router, saved.security):
            self._enter(60, 8)
            self._enter(120, reason)
            self._leave(0)
        else:
            for state in (70, 80, 90, 100):
                self._enter(state)
            self._tell_active(2, 1)

    def _leave(self, reason):
        self._activation.cancel()
        if self.state != 120:
            self._enter(110, reason)
        self._tell_active(4, 3)
        self._enter(30, reason)
        if self._profile in self.profiles and self.profiles[self._profile].volatile:
            del self.profiles[self._profile]
        self._active = self._profile = self._router = None

    def _enter(self, state, reason=0):
        self.state, before = state, self.state
        self.emit(WIFI, f"{NM}.Device.StateChanged", "uuu", state, before, reason)

    def _tell_active(self, state, reason):
        self.emit(self._active, f"{NM}.Connection.Active.StateChanged", "uu", state, reason)

    def _saved(self, path):
        if path not in self.profiles:
            raise DBusError("org.freedesktop.DBus.Error.UnknownMethod", "no such object")
        return self.profiles[path]

    def _point_path(self, router):
        return f"{ROOT}/AccessPoint/{id(router)}"


def _fault(router, security):
    if router is None:
        return 53
    needed = "wpa-psk" if router.rsn & 0x100 else "sae" if router.rsn & 0x400 else None
    if security.get("key-mgmt") != needed:
        return 9
    return 7 if security.get("psk") != router.psk else router.fails_with
