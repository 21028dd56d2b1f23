"""Regularly asks configd for the robot's name and IP address, which the BLE advertisement shows."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from ipaddress import IPv4Address

from actors.runtime.service_client import ServiceClient
from protocols import net, system
from protocols.base_models import NoParams
from protocols.ble import Advertisement
from protocols.errors import RpcError

REFRESH_S = 5.0
DEFAULT_NAME = "duck"


class AdvertisementRefresher:
    """Calls `on_change` after the first refresh, and after each one that finds a difference.

    If a request to configd fails, the advertisement keeps its previous name or address.
    """

    def __init__(self, configd: ServiceClient, on_change: Callable[[], None]) -> None:
        self.current: Advertisement | None = None
        self.stopped = False
        self._configd = configd
        self._on_change = on_change
        self._next = Advertisement(DEFAULT_NAME)

    def refresh(self) -> None:
        """Refresh now, and then regularly until `stopped` is set."""
        if not self.stopped:
            self._configd.request(system.INFO, NoParams(), self._on_info)

    def _on_info(self, info: system.Info | RpcError) -> None:
        if isinstance(info, RpcError):
            self._finish()
        else:
            self._next = replace(self._next, name=info.name)
            self._configd.request(net.STATUS, NoParams(), self._on_net_status)

    def _on_net_status(self, status: net.NetStatus | RpcError) -> None:
        if not isinstance(status, RpcError):
            with contextlib.suppress(ValueError):
                self._next = replace(self._next, ip4=IPv4Address(status.ip4 or 0).packed)
        self._finish()

    def _finish(self) -> None:
        asyncio.get_running_loop().call_later(REFRESH_S, self.refresh)
        if self._next != self.current:
            self.current = self._next
            self._on_change()
