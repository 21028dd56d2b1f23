"""Keeps the advertisement true to the robot's name and address."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from dataclasses import replace
from ipaddress import IPv4Address

from protocols import net, system
from protocols.ble import Advertisement
from protocols.errors import RpcError
from protocols.models import NoParams
from protocols.services import CONFIGD, Layout
from transports.ble.backend import Radio, RadioError
from transports.unix.link import Link

REFRESH_S = 5.0
NAMELESS = "duck"
"""The name until configd gives one."""

log = logging.getLogger(__name__)


class Advertiser:
    def __init__(self, radio: Radio, layout: Layout, linked: Callable[[], bool]) -> None:
        self._radio, self._linked = radio, linked
        self._configd = Link(layout.socket(CONFIGD))
        self._due = asyncio.Event()

    def renew(self) -> None:
        """Advertise afresh, even if nothing has changed."""
        self._due.set()

    async def run(self, on_air: Callable[[], None]) -> None:
        with contextlib.closing(self._configd):
            shown = await self._refreshed(Advertisement(NAMELESS))
            await self._advertise(shown)
            on_air()
            while True:
                try:
                    await asyncio.wait_for(self._due.wait(), REFRESH_S)
                except TimeoutError:
                    earlier, shown = shown, await self._refreshed(shown)
                    if shown == earlier:
                        continue
                self._due.clear()
                await self._advertise(shown)

    async def _advertise(self, shown: Advertisement) -> None:
        try:
            await self._radio.advertise(shown)
        except RadioError as error:
            # Some controllers cannot while they have a link, and that must not end its session.
            if not self._linked():
                raise
            log.info("not advertising until a device disconnects: %s", error)

    async def _refreshed(self, shown: Advertisement) -> Advertisement:
        """What configd cannot tell stays as it was."""
        with contextlib.suppress(RpcError, ValueError):
            shown = replace(shown, name=(await self._configd.call(system.INFO, NoParams())).name)
            address = (await self._configd.call(net.STATUS, NoParams())).ip4
            shown = replace(shown, ip4=IPv4Address(address or 0).packed)
        return shown
