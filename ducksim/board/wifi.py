"""The simulated wifi backend, with four fixed networks."""

import asyncio

from actors.config.backends import AccessPoint, JoinError, Profile
from actors.config.settings import ConfigSettings
from ducksim.board.saved_state import BoardStateFile
from protocols.net import JoinFailure, LinkState, NetStatus, Security, ssid_text
from protocols.services import Layout

JOIN_S = 0.3

# The text form of an SSID is both the key in this dict and the AccessPoint's `handle`.
ACCESS_POINTS = {
    ssid_text(ssid): AccessPoint(ssid_text(ssid), ssid, signal, security)
    for ssid, signal, security in (
        (b"duckpond", 86, Security.WPA_PSK),
        (b"workshop", 61, Security.WPA3_SAE),
        (b"caf\xe9", 44, Security.OPEN),
        (b"campus", 23, Security.ENTERPRISE),
    )
}
PASSWORDS = {"duckpond": "quackquack", "workshop": "breadcrumbs"}


class Wifi:
    awaiting_address = False

    def __init__(self, layout: Layout, settings: ConfigSettings) -> None:
        self._state = BoardStateFile(layout)
        self._joining: str | None = None

    async def status(self) -> NetStatus:
        state = self._state.read()
        name = self._joining or state.profiles.get(state.joined or "")
        up = bool(name) and not self._joining
        down = LinkState.CONNECTING if self._joining else LinkState.DISCONNECTED
        return NetStatus(
            state=LinkState.CONNECTED if up else down,
            ssid=name,
            signal=ACCESS_POINTS[name].signal if name else None,
            ip4="127.0.0.1" if up else None,  # A simulated duck listens on loopback.
            mac="02:00:00:00:00:01",
            iface="wlan0",
        )

    async def scan(self, probe: bytes | None = None) -> None:
        """Does nothing, because the simulated access points never change."""

    async def access_points(self) -> list[AccessPoint]:
        return list(ACCESS_POINTS.values())

    async def profiles(self) -> list[Profile]:
        state = self._state.read()
        return [
            Profile(handle, ACCESS_POINTS[name].ssid, active=handle == state.joined)
            for handle, name in state.profiles.items()
        ]

    async def join(
        self, point: AccessPoint, psk: str | None, *, hidden: bool, replaces: Profile | None
    ) -> None:
        await self._associate(point.handle)
        if psk != PASSWORDS.get(point.handle):
            raise JoinError(JoinFailure.BAD_KEY, "the network refused the password")
        profiles = self._state.read().profiles
        handle = str(max(map(int, profiles), default=0) + 1)
        self._state.set(profiles={handle: point.handle, **profiles}, joined=handle)

    async def activate(self, profile: Profile) -> None:
        await self._associate(ssid_text(profile.ssid))
        self._state.set(joined=profile.handle)

    async def delete(self, profile: Profile) -> None:
        state = self._state.read()
        kept = {handle: name for handle, name in state.profiles.items() if handle != profile.handle}
        self._state.set(profiles=kept, joined=state.joined if state.joined in kept else None)

    async def _associate(self, name: str) -> None:
        self._state.set(joined=None)
        self._joining = name
        try:
            await asyncio.sleep(JOIN_S)
        finally:
            self._joining = None
