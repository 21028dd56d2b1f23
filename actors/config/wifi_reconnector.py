"""Rejoins a saved network when the network service has given up on it.

NetworkManager takes one failed handshake for a wrong password. It then waits for a person to type
another, and never tries that network again, whatever the profile's `autoconnect-retries` says.
"""

import asyncio
import logging
from typing import NoReturn

from actors.config.backends import BackendError, JoinError, WifiBackend
from ducklib.backoff import Backoff
from ducklib.fault_log import FaultLog
from protocols.net import JOIN_TIMEOUT_S, LinkState, ssid_text

LONGEST_DELAY_FACTOR = 8

log = logging.getLogger(__name__)


class WifiReconnector:
    def __init__(self, wifi: WifiBackend, interval_s: float) -> None:
        self._wifi = wifi
        self._backoff = Backoff(first_s=interval_s, longest_s=LONGEST_DELAY_FACTOR * interval_s)
        self._fault = FaultLog(log, "wifi is down, and configd will keep trying: %s")

    async def run(self) -> NoReturn:
        """Acts at the second check that finds the link down, so the service gets its own turn."""
        was_down = False
        while True:
            await asyncio.sleep(self._backoff.next_delay_s())
            try:
                state = (await self._wifi.status()).state
                is_down = state is LinkState.DISCONNECTED
                if is_down and was_down:
                    await self._try_saved_networks()
                    continue
            except BackendError as error:
                log.debug("cannot check the wifi link: %s", error)
                is_down = False
            was_down = is_down
            self._backoff.reset()
            self._fault.clear()

    async def _try_saved_networks(self) -> None:
        in_range = {point.ssid for point in await self._wifi.access_points()}
        failures = []
        for profile in await self._wifi.profiles():
            if not (profile.automatic and (profile.hidden or profile.ssid in in_range)):
                continue
            name = ssid_text(profile.ssid)
            try:
                async with asyncio.timeout(JOIN_TIMEOUT_S):
                    await self._wifi.activate(profile)
            except (BackendError, JoinError, TimeoutError) as error:
                failures.append(f"{name!r}: {str(error) or 'no answer'}")
            else:
                log.info("rejoined %r", name)
                return
        if failures:
            self._fault.set("; ".join(failures))
