"""Scans for, joins and forgets wifi networks. A failed join returns to the previous network."""

import asyncio
import contextlib
import logging
import re
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from actors.config.backends import (
    NO_ADDRESS,
    AccessPoint,
    BackendError,
    JoinError,
    Profile,
    WifiBackend,
)
from actors.config.exclusive_operation import ExclusiveOperation
from actors.config.wifi_reconnector import WifiReconnector
from protocols import net
from protocols.net import JoinFailure, LinkState, Security, ssid_text

STATUS_TIMEOUT_S = 4.0
REJOIN_TIMEOUT_S = 8.0

Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]

log = logging.getLogger(__name__)


class WifiNetworks:
    def __init__(self, wifi: WifiBackend) -> None:
        self._wifi = wifi
        self._exclusive = ExclusiveOperation()
        self._hidden_ssids: set[bytes] = set()
        self._reconnector: asyncio.Task[None] | None = None
        self._restart_reconnector: Callable[[], None] = lambda: None

    def stay_connected(self, spawn: Spawn, interval_s: float) -> None:
        self._reconnector = spawn(WifiReconnector(self._wifi, interval_s).run())
        self._restart_reconnector = lambda: self.stay_connected(spawn, interval_s)

    async def status(self) -> net.NetStatus:
        try:
            async with asyncio.timeout(STATUS_TIMEOUT_S):
                return await self._wifi.status()
        except (BackendError, TimeoutError) as error:
            reason = str(error) or "the network service does not answer"
            return net.NetStatus(state=LinkState.UNAVAILABLE, reason=reason)

    async def scan(self) -> net.Networks:
        if not self._exclusive.current:  # A scan changes channel, which would disturb a join.
            await self._wifi.scan()
        saved = {profile.ssid for profile in await self._wifi.profiles()}
        strongest: dict[tuple[bytes, Security], net.Network] = {}
        for point in await self._in_range():
            network = net.Network(
                ssid=ssid_text(point.ssid),
                signal=point.signal,
                security=point.security,
                saved=point.ssid in saved,
            )
            strongest.setdefault((point.ssid, point.security), network)
        return net.Networks(networks=tuple(strongest.values())[: net.MAX_NETWORKS])

    async def connect(self, ssid: str, psk: str | None) -> net.JoinOutcome:
        with self._changing("joining a network"):
            profiles = await self._wifi.profiles()
            previous = next((profile for profile in profiles if profile.active), None)
            saved = [profile for profile in profiles if ssid_text(profile.ssid) == ssid]
            try:
                await self._attempt(ssid, psk or None, saved)
            except JoinError as error:
                log.warning("could not join %r (%s): %s", ssid, error.reason, error)
                if previous:
                    await self._rejoin(previous)
                return net.NotJoined(reason=error.reason, detail=str(error))
            log.info("joined %r", ssid)
            return net.Joined(ssid=ssid, ip4=(await self.status()).ip4)

    async def forget(self, ssid: str) -> bool:
        with self._changing("forgetting a network"):
            saved = [each for each in await self._wifi.profiles() if ssid_text(each.ssid) == ssid]
            for profile in saved:
                await self._wifi.delete(profile)
            return bool(saved)

    @contextlib.contextmanager
    def _changing(self, description: str) -> Iterator[None]:
        """Stops the reconnector meanwhile, which could otherwise take the device from the owner."""
        with self._exclusive.running(description):
            if self._reconnector:
                self._reconnector.cancel()
            try:
                yield
            finally:
                self._restart_reconnector()

    async def _attempt(self, ssid: str, psk: str | None, saved: list[Profile]) -> None:
        self._wifi.awaiting_address = False
        try:
            async with asyncio.timeout(net.JOIN_TIMEOUT_S):
                if psk or not saved:
                    await self._join_with_new_profile(ssid, psk, saved)
                elif not await self._is_connected_to(saved):
                    await self._wifi.activate(saved[0])
        except TimeoutError:
            # NetworkManager waits longer for DHCP than we do, so it never reports that itself.
            if self._wifi.awaiting_address:
                raise JoinError(JoinFailure.TIMEOUT, NO_ADDRESS) from None
            detail = f"not joined after {net.JOIN_TIMEOUT_S:g} s: move the robot nearer the router"
            raise JoinError(JoinFailure.TIMEOUT, detail) from None
        except BackendError as error:
            raise JoinError(JoinFailure.OTHER, error.message) from None

    async def _is_connected_to(self, saved: list[Profile]) -> bool:
        chosen = any(profile.active for profile in saved)
        return chosen and (await self.status()).state is LinkState.CONNECTED

    async def _join_with_new_profile(
        self, ssid: str, psk: str | None, saved: list[Profile]
    ) -> None:
        points = await self._find(ssid)
        point = next((each for each in points if not _precheck(each.security, psk)), points[0])
        if refusal := _precheck(point.security, psk):
            raise refusal
        replaced = [profile for profile in saved if profile.ssid == point.ssid]
        hidden = point.ssid in self._hidden_ssids
        await self._wifi.join(point, psk, hidden=hidden, replaces=next(iter(replaced), None))
        for profile in replaced:
            try:
                await self._wifi.delete(profile)
            except BackendError as error:
                log.warning("an older profile for %r remains: %s", ssid, error)

    async def _find(self, ssid: str) -> list[AccessPoint]:
        """Find the access points before disconnecting, so a mistyped name never drops the link."""
        if points := await self._in_range_named(ssid):
            return points
        await self._wifi.scan()
        if points := await self._in_range_named(ssid):
            return points
        await self._wifi.scan(probe=ssid.encode()[: net.MAX_SSID_BYTES])
        if points := await self._in_range_named(ssid):
            self._hidden_ssids.add(points[0].ssid)
            return points
        detail = "no network in range has that name: check its spelling, capitals and spaces"
        raise JoinError(JoinFailure.NOT_FOUND, detail)

    async def _in_range_named(self, ssid: str) -> list[AccessPoint]:
        return [point for point in await self._in_range() if ssid_text(point.ssid) == ssid]

    async def _in_range(self) -> list[AccessPoint]:
        # A hidden network's SSID is empty, or is all zero bytes.
        named = [point for point in await self._wifi.access_points() if any(point.ssid)]
        return sorted(named, key=lambda point: -point.signal)

    async def _rejoin(self, previous: Profile) -> None:
        try:
            async with asyncio.timeout(REJOIN_TIMEOUT_S):
                # A network service that has restarted may give its profiles new handles. So find
                # the profile by its SSID, and prefer one that still has the previous handle.
                profiles = await self._wifi.profiles()
                if previous not in profiles:
                    same = [profile for profile in profiles if profile.ssid == previous.ssid]
                    same.sort(key=lambda profile: profile.handle != previous.handle)
                    if same:
                        await self._wifi.activate(same[0])
        except (BackendError, JoinError, TimeoutError) as error:
            cause = str(error) or "still joining"
            log.warning("not yet back on %r: %s", ssid_text(previous.ssid), cause)


def _precheck(security: Security, psk: str | None) -> JoinError | None:
    """The error that a join is certain to end in, or None if it may work."""
    if security in (Security.WEP, Security.ENTERPRISE):
        detail = f"the network uses {security}: the robot joins open, WPA2 and WPA3 personal ones"
        return JoinError(JoinFailure.UNSUPPORTED, detail)
    if security is Security.OPEN:
        # A user who gives a password expects encryption, so an open network may be an impostor.
        detail = "the network of that name is open: leave the password out if you trust it"
        return JoinError(JoinFailure.BAD_KEY, detail) if psk else None
    if not psk:
        return JoinError(JoinFailure.BAD_KEY, "the network needs a password")
    if "\0" in psk:
        return JoinError(JoinFailure.BAD_KEY, "a password cannot hold a zero byte")
    fits_wpa2 = 8 <= len(psk.encode()) <= 63 or re.fullmatch("[0-9a-fA-F]{64}", psk)
    if security is Security.WPA_PSK and not fits_wpa2:
        return JoinError(JoinFailure.BAD_KEY, "a WPA2 password has 8 to 63 characters")
    return None
