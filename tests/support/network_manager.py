"""A fake NetworkManager, for the tests that python-dbusmock cannot run.

dbusmock's template accepts any password, discards the settings that it is given, and completes a
join at once. This fake checks passwords, keeps volatile profiles and hidden networks, can fail or
stall, and sends the signals that NetworkManager 1.42 sends during a join.
"""

import asyncio
import itertools
from dataclasses import dataclass

from dbus_fast import DBusError, Variant, unpack_variants

from tests.support.dbus_stand_in import PROPERTIES, DbusStandIn, dbus_method, variants

NM = "org.freedesktop.NetworkManager"
ROOT = "/org/freedesktop/NetworkManager"
WIRED = f"{ROOT}/Devices/1"
WIFI = f"{ROOT}/Devices/2"
WIRELESS = f"{NM}.Device.Wireless"
PROFILE = f"{NM}.Settings.Connection"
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
    """The NMDeviceStateReason with which every join fails."""
    has_dhcp: bool = True


@dataclass
class SavedProfile:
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
    """It never rejoins a network by itself, so any rejoin that a test sees is configd's."""

    name = NM

    def __init__(self, bus, routers=()):
        super().__init__(bus)
        self.routers = list(routers)
        self.profiles = {}
        self.state = 30
        self.autoconnect = True
        self.stalled = False
        """While this is set, a join pauses in device state 50 (configuring)."""
        self._revealed = set()
        self._numbers = itertools.count(1)
        self._activation = None
        self._clear_connection()

    @property
    def joined(self):
        return self._router.ssid if self.state == 100 else None

    def keys(self):
        """Each profile's name and password."""
        return sorted((p.ssid, p.security.get("psk")) for p in list(self.profiles.values()))

    def drop_link(self):
        async def drop():
            self._set_state(120, 7)
            self._disconnect(0)

        self.bus.run(drop())

    def on_start(self):
        self.profiles = {path: p for path, p in self.profiles.items() if not p.volatile}
        self._clear_connection()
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
                    Autoconnect=("b", self.autoconnect),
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
                    Flags=("u", 1 if router.privacy else 0),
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
        # The last path imitates an access point that disappears before its properties are read.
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
            self._disconnect(38)

    @dbus_method(f"{NM}.AddAndActivateConnection2", "a{sa{sv}}ooa{sv}", "ooa{sv}")
    def _add_and_activate(self, call, sections, device, point, options):
        if point not in self.objects():
            raise DBusError(f"{NM}.Device.SpecificObjectNotFound", "not in the scan list")
        path = f"{ROOT}/Settings/{next(self._numbers)}"
        self.profiles[path] = SavedProfile(
            sections, unpack_variants(options).get("persist") == "volatile"
        )
        return [path, *self._activate(call, path, device, point), {}]

    @dbus_method(f"{NM}.ActivateConnection", "ooo", "o")
    def _activate(self, _, profile, device, _point):
        saved = self._saved(profile)
        if device != WIFI:
            raise DBusError(f"{NM}.UnknownDevice", "not a wifi device")
        if self._active:
            self._disconnect(60)
        self._profile = profile
        self._active = f"{ROOT}/ActiveConnection/{next(self._numbers)}"
        self._activation = self.spawn(self._join(saved))
        return [self._active]

    async def _finish_scan(self, probes):
        await asyncio.sleep(0.01)
        self._revealed.update(map(bytes, probes))
        changed = {"LastScan": Variant("x", next(self._numbers))}
        self.emit(WIFI, f"{PROPERTIES}.PropertiesChanged", "sa{sv}as", WIRELESS, changed, [])

    async def _join(self, saved):
        router = next((each for each in self.routers if each.ssid == saved.ssid), None)
        self._router = router
        self._emit_active_state(1, 1)
        for state in (40, 50, 60, 40, 50):  # Even a successful join enters 60, need-auth.
            self._set_state(state)
        await asyncio.sleep(0.01)
        while self.stalled:
            await asyncio.sleep(0.01)
        if reason := _failure_reason(router, saved.security):
            self._set_state(60, 8)
            self._set_state(120, reason)
            self._disconnect(0)
        else:
            self._set_state(70)
            while not router.has_dhcp:
                await asyncio.sleep(0.01)
            for state in (80, 90, 100):
                self._set_state(state)
            self._emit_active_state(2, 1)

    def _disconnect(self, reason):
        self._activation.cancel()
        if self.state != 120:
            self._set_state(110, reason)
        self._emit_active_state(4, 3)
        self._set_state(30, reason)
        if self._profile in self.profiles and self.profiles[self._profile].volatile:
            del self.profiles[self._profile]
        self._clear_connection()

    def _clear_connection(self):
        self._active = None
        self._profile = None
        self._router = None

    def _set_state(self, state, reason=0):
        before = self.state
        self.state = state
        self.emit(WIFI, f"{NM}.Device.StateChanged", "uuu", state, before, reason)

    def _emit_active_state(self, state, reason):
        self.emit(self._active, f"{NM}.Connection.Active.StateChanged", "uu", state, reason)

    def _saved(self, path):
        if path not in self.profiles:
            raise DBusError("org.freedesktop.DBus.Error.UnknownMethod", "no such object")
        return self.profiles[path]

    def _point_path(self, router):
        return f"{ROOT}/AccessPoint/{id(router)}"


def _failure_reason(router, security):
    if router is None:
        return 53
    needed = "wpa-psk" if router.rsn & 0x100 else "sae" if router.rsn & 0x400 else None
    if security.get("key-mgmt") != needed:
        return 9
    return 7 if security.get("psk") != router.psk else router.fails_with
