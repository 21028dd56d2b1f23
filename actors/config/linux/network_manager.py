"""The wifi backend on a real board. NetworkManager, not configd, stores the passwords."""

import asyncio
import contextlib
import ipaddress
from collections.abc import AsyncIterator

from dbus_fast import Variant, unpack_variants

from actors.config.backends import NO_ADDRESS, AccessPoint, BackendError, JoinError, Profile
from actors.config.linux.dbus import PROPERTIES, DbusCallError, DbusClient, Properties
from actors.config.settings import ConfigSettings
from protocols.net import JoinFailure, LinkState, NetStatus, Security, ssid_text
from protocols.services import Layout

SCAN_TIMEOUT_S = 10.0
CLEAN_UP_TIMEOUT_S = 3.0

_ROOT = "/org/freedesktop/NetworkManager"
_NM = "org.freedesktop.NetworkManager"
_DEVICE = f"{_NM}.Device"
_WIRELESS = f"{_NM}.Device.Wireless"
_ACCESS_POINT = f"{_NM}.AccessPoint"
_ACTIVE = f"{_NM}.Connection.Active"
_PROFILE = f"{_NM}.Settings.Connection"
_WIFI_SECTION = "802-11-wireless"
_STATE_SIGNALS = "member='StateChanged'"

_WIFI_TYPE = 2
# The first line holds values of NMDeviceState, and the second of NMActiveConnectionState.
_UNMANAGED, _DISCONNECTED, _PREPARING, _IP_CONFIG, _ACTIVATED, _FAILED = 10, 30, 40, 70, 100, 120
_ACTIVE_UP, _ACTIVE_DOWN = 2, 4

_PRIVACY_FLAG = 0x1
# Bits of NM80211ApSecurityFlags. The first row that an access point offers is used, and WPA2
# (WPA_PSK) comes before WPA3 because every wifi chip supports WPA2.
_KEY_MANAGEMENT = (
    (0x100, Security.WPA_PSK),
    (0x400, Security.WPA3_SAE),
    (0x200 | 0x2000, Security.ENTERPRISE),
    (0x800 | 0x1000, Security.OPEN),  # OWE, which encrypts without a password.
)
_WRONG_KEY = (JoinFailure.BAD_KEY, "the network refused the password")
_NO_LEASE = (JoinFailure.TIMEOUT, NO_ADDRESS)
_OUT_OF_RANGE = (JoinFailure.NOT_FOUND, "the network is out of range")
# Keyed by NMDeviceStateReason.
_FAILURES = {
    5: _NO_LEASE,
    6: _NO_LEASE,
    7: _WRONG_KEY,
    8: _WRONG_KEY,
    9: (JoinFailure.UNSUPPORTED, "the wifi chip cannot do that network's security"),
    11: (JoinFailure.TIMEOUT, "the network stopped answering: move the robot nearer the router"),
    16: _NO_LEASE,
    17: _NO_LEASE,
    53: _OUT_OF_RANGE,
}

Sections = dict[str, dict[str, Variant]]


class NetworkManager:
    def __init__(self, layout: Layout, settings: ConfigSettings) -> None:
        self._interface = settings.wifi.interface
        self.awaiting_address = False

    async def status(self) -> NetStatus:
        async with self._connect() as (nm, path, device):
            wireless = await nm.properties(path, _WIRELESS)
            point = await nm.properties(wireless.get("ActiveAccessPoint", "/"), _ACCESS_POINT)
            state = _link_state(device["State"])
            up = state is LinkState.CONNECTED
            return NetStatus(
                state=state,
                ssid=ssid_text(point["Ssid"]) if point else None,
                signal=point.get("Strength"),
                ip4=await _address(nm, device["Ip4Config"], "IP4Config") if up else None,
                ip6=await _address(nm, device["Ip6Config"], "IP6Config") if up else None,
                mac=device.get("HwAddress") or wireless.get("HwAddress"),
                iface=device["Interface"],
                reason=_unavailable_reason(device),
            )

    async def scan(self, probe: bytes | None = None) -> None:
        async with self._connect() as (nm, path, device):
            if reason := _unavailable_reason(device):
                raise BackendError.because(reason)
            await nm.subscribe(f"path='{path}',interface='{PROPERTIES}',arg0='{_WIRELESS}'")
            options = {"ssids": Variant("aay", [probe])} if probe else {}
            try:
                await nm.call(path, f"{_WIRELESS}.RequestScan", "a{sv}", options)
            except DbusCallError as error:
                if error.kind == "NotAllowed":  # The device is joining, or has just scanned.
                    return
                raise
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(SCAN_TIMEOUT_S):
                    while "LastScan" not in (await nm.next_signal()).body[1]:
                        pass

    async def access_points(self) -> list[AccessPoint]:
        async with self._connect() as (nm, device, _):
            (paths,) = await nm.call(device, f"{_WIRELESS}.GetAllAccessPoints")
            return [
                AccessPoint(path, bytes(point["Ssid"]), point["Strength"], _security(point))
                for path in paths
                if (point := await nm.properties(path, _ACCESS_POINT))
            ]

    async def profiles(self) -> list[Profile]:
        async with self._connect() as (nm, _, device):
            active = (await nm.properties(device["ActiveConnection"], _ACTIVE)).get("Connection")
            (paths,) = await nm.call(f"{_ROOT}/Settings", f"{_NM}.Settings.ListConnections")
            found = []
            for path in paths:
                sections = unpack_variants(await _read_profile(nm, path))
                wifi = sections.get(_WIFI_SECTION)
                if wifi and wifi.get("mode", "infrastructure") == "infrastructure":
                    general = sections["connection"]
                    # `nmcli device disconnect` clears the device's flag.
                    automatic = general.get("autoconnect", True) and device.get("Autoconnect", True)
                    hidden = wifi.get("hidden", False)
                    profile = Profile(path, bytes(wifi["ssid"]), path == active, hidden, automatic)
                    found.append((general.get("timestamp", 0), profile))
        found.sort(key=lambda each: (each[1].active, each[0]), reverse=True)
        return [profile for _, profile in found]

    async def join(
        self, point: AccessPoint, psk: str | None, *, hidden: bool, replaces: Profile | None
    ) -> None:
        async with self._connect() as (nm, device, _):
            await nm.subscribe(_STATE_SIGNALS)
            earlier = await _read_profile(nm, replaces.handle) if replaces else {}
            sections = _new_profile(point, psk, hidden, earlier)
            # NetworkManager deletes a volatile profile that fails, even if configd has crashed.
            options = {"persist": Variant("s", "volatile")}
            try:
                profile, active, _ = await nm.call(
                    _ROOT, f"{_NM}.AddAndActivateConnection2", "a{sa{sv}}ooa{sv}",
                    sections, device, point.handle, options,
                )  # fmt: skip
            except DbusCallError as error:
                if error.kind == "SpecificObjectNotFound":
                    raise JoinError(*_OUT_OF_RANGE) from None
                raise
            try:
                await self._wait_for_activation(nm, device, active)
                await nm.call(profile, f"{_PROFILE}.Save")
            except BaseException:
                with contextlib.suppress(BackendError):
                    await nm.call(profile, f"{_PROFILE}.Delete", timeout_s=CLEAN_UP_TIMEOUT_S)
                raise

    async def activate(self, profile: Profile) -> None:
        async with self._connect() as (nm, device, _):
            await nm.subscribe(_STATE_SIGNALS)
            (active,) = await nm.call(
                _ROOT, f"{_NM}.ActivateConnection", "ooo", profile.handle, device, "/"
            )
            await self._wait_for_activation(nm, device, active)

    async def delete(self, profile: Profile) -> None:
        async with DbusClient(_NM, "NetworkManager") as nm:
            # NetworkManager renumbers its object paths when it restarts, so the handle may now
            # name another network's profile. Check the SSID before deleting.
            wifi = (await _read_profile(nm, profile.handle)).get(_WIFI_SECTION)
            if wifi and bytes(wifi["ssid"].value) == profile.ssid:
                await nm.call(profile.handle, f"{_PROFILE}.Delete")

    async def _wait_for_activation(self, nm: DbusClient, device: str, active: str) -> None:
        """Wait until the connection `active` is up, or raise JoinError.

        The caller must subscribe to `_STATE_SIGNALS` before it starts the activation, because only
        those D-Bus signals say why a join failed.
        """
        cause = None
        while True:
            signal = await nm.next_signal()
            state = signal.body[0]
            if signal.path == device:
                self.awaiting_address = state == _IP_CONFIG
            if signal.path == device and state in (_PREPARING, _FAILED):
                cause = signal.body[2] if state == _FAILED else None
            elif signal.path == active and state == _ACTIVE_UP:
                return
            elif signal.path == active and state == _ACTIVE_DOWN:
                if cause is None:
                    raise JoinError(JoinFailure.OTHER, "something else took over the wifi device")
                unknown = (JoinFailure.OTHER, f"NetworkManager gave up, with device reason {cause}")
                raise JoinError(*_FAILURES.get(cause, unknown))

    @contextlib.asynccontextmanager
    async def _connect(self) -> AsyncIterator[tuple[DbusClient, str, Properties]]:
        """Yields a client, with the wifi device's object path and properties."""
        async with DbusClient(_NM, "NetworkManager") as nm:
            yield nm, *await _find_device(nm, self._interface)


async def _find_device(nm: DbusClient, interface: str | None) -> tuple[str, Properties]:
    """A wifi device's object path and properties. A managed device is preferred."""
    found = []
    for path in (await nm.call(_ROOT, f"{_NM}.GetDevices"))[0]:
        device = await nm.properties(path, _DEVICE)
        if device.get("DeviceType") == _WIFI_TYPE and interface in (None, device["Interface"]):
            if device["State"] > _UNMANAGED:
                return path, device
            found.append((path, device))
    if not found:
        named = f" named {interface}" if interface else ""
        raise BackendError.because(f"NetworkManager has no wifi device{named}")
    return found[0]


async def _read_profile(nm: DbusClient, profile: str) -> Sections:
    """A profile's settings, without secrets. Empty if it was deleted or is another user's."""
    with contextlib.suppress(DbusCallError):
        return dict((await nm.call(profile, f"{_PROFILE}.GetSettings"))[0])
    return {}


def _new_profile(point: AccessPoint, psk: str | None, hidden: bool, earlier: Sections) -> Sections:
    was_hidden = earlier.get(_WIFI_SECTION, {}).get("hidden", Variant("b", False)).value
    sections = {name: each for name, each in earlier.items() if name in ("ipv4", "ipv6", "proxy")}
    sections["connection"] = {
        "id": Variant("s", "".join(filter(str.isprintable, ssid_text(point.ssid))) or "wifi"),
        "type": Variant("s", _WIFI_SECTION),
        "autoconnect-retries": Variant("i", 0),  # 0 means retry forever.
    }
    sections[_WIFI_SECTION] = {
        "ssid": Variant("ay", point.ssid),
        "mode": Variant("s", "infrastructure"),
        "hidden": Variant("b", hidden or was_hidden),
    }
    if psk:
        management = "sae" if point.security is Security.WPA3_SAE else "wpa-psk"
        secrets = {"key-mgmt": Variant("s", management), "psk": Variant("s", psk)}
        sections[f"{_WIFI_SECTION}-security"] = secrets
    return sections


async def _address(nm: DbusClient, path: str, interface: str) -> str | None:
    entries = (await nm.properties(path, f"{_NM}.{interface}")).get("AddressData", [])
    addresses = [str(entry["address"]) for entry in entries]
    return min(addresses, key=lambda a: ipaddress.ip_address(a).is_link_local, default=None)


def _link_state(state: int) -> LinkState:
    if state < _DISCONNECTED:
        return LinkState.UNAVAILABLE
    if _PREPARING <= state < _ACTIVATED:
        return LinkState.CONNECTING
    return LinkState.CONNECTED if state == _ACTIVATED else LinkState.DISCONNECTED


def _unavailable_reason(device: Properties) -> str | None:
    if device["State"] <= _UNMANAGED:
        return f"NetworkManager does not manage {device['Interface']}: move it from netplan"
    if device["State"] < _DISCONNECTED:
        return f"{device['Interface']} is off: check rfkill, and that wpa_supplicant is installed"
    return None


def _security(point: Properties) -> Security:
    offered = point["WpaFlags"] | point["RsnFlags"]
    plain = Security.WEP if point["Flags"] & _PRIVACY_FLAG else Security.OPEN
    return next((security for bits, security in _KEY_MANAGEMENT if offered & bits), plain)
