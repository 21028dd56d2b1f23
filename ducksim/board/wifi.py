"""A few pretend networks."""

import asyncio
from dataclasses import dataclass

from actors.config.backends import AccessPoint, JoinError, Profile
from actors.config.settings import ConfigSettings
from ducksim.board.saved_state import BoardStateFile
from protocols.net import JoinFailure, LinkState, NetStatus, Security, ssid_text
from protocols.services import Layout

JOIN_S = 0.3


@dataclass(frozen=True)
class Router:
    ssid: bytes
    signal: int
    security: Security
    psk: str | None = None


_ROWS = (
    Router(b"duckpond", 86, Security.WPA_PSK, "quackquack"),
    Router(b"workshop", 61, Security.WPA3_SAE, "breadcrumbs"),
    Router(b"caf\xe9", 44, Security.OPEN),
    Router(b"campus", 23, Security.ENTERPRISE),
)
ROUTERS = {ssid_text(router.ssid): router for router in _ROWS}


class Wifi:
    def __init__(self, layout: Layout, settings: ConfigSettings) -> None:
        self._memory = BoardStateFile(layout)
        self._joining: str | None = None

    async def status(self) -> NetStatus:
        state = self._memory.read()
        name = self._joining or state.profiles.get(state.joined or "")
        up = bool(name) and not self._joining
        down = LinkState.CONNECTING if self._joining else LinkState.DISCONNECTED
        return NetStatus(
            state=LinkState.CONNECTED if up else down,
            ssid=name,
            signal=ROUTERS[name].signal if name else None,
            ip4="127.0.0.1" if up else None,  # Where the duck's ports really are.
            mac="02:00:00:00:00:01",
            iface="wlan0",
        )

    async def scan(self, probe: bytes | None = None) -> None:
        """The routers neither move nor hide."""

    async def access_points(self) -> list[AccessPoint]:
        return [AccessPoint(name, r.ssid, r.signal, r.security) for name, r in ROUTERS.items()]

    async def profiles(self) -> list[Profile]:
        state = self._memory.read()
        return [Profile(h, ROUTERS[n].ssid, h == state.joined) for h, n in state.profiles.items()]

    async def join(
        self, point: AccessPoint, psk: str | None, *, hidden: bool, like: Profile | None
    ) -> None:
        await self._associate(point.handle)
        if psk != ROUTERS[point.handle].psk:
            raise JoinError(JoinFailure.BAD_KEY, "the network refused the password")
        profiles = self._memory.read().profiles
        handle = str(max(map(int, profiles), default=0) + 1)
        self._memory.set(profiles={handle: point.handle, **profiles}, joined=handle)

    async def activate(self, profile: Profile) -> None:
        await self._associate(ssid_text(profile.ssid))
        self._memory.set(joined=profile.handle)

    async def delete(self, profile: Profile) -> None:
        state = self._memory.read()
        kept = {handle: name for handle, name in state.profiles.items() if handle != profile.handle}
        self._memory.set(profiles=kept, joined=state.joined if state.joined in kept else None)

    async def _associate(self, name: str) -> None:
        self._memory.set(joined=None)
        self._joining = name
        try:
            await asyncio.sleep(JOIN_S)
        finally:
            self._joining = None
