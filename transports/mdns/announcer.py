"""Keeps a daemon's robot announced under whatever it is called now."""

import asyncio
import logging
from collections.abc import Callable

from protocols.manifest import microduck
from transports.lan_extra import MissingExtraError
from transports.mdns.announcement import announce
from transports.mdns.name_conflict import AnnouncementStatus

log = logging.getLogger(__name__)


class Announcer:
    def __init__(self, service_type: str, on_change: Callable[[AnnouncementStatus], None]) -> None:
        self._service_type, self._on_change = service_type, on_change
        self._name: str | None = None
        self._renamed = asyncio.Event()
        self._closing = False

    def call_it(self, name: str) -> None:
        if name != self._name:
            self._name = name
            self._renamed.set()

    def close(self) -> None:
        """`run` returns once the network has been told."""
        self._closing = True
        self._renamed.set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()

        def on_change(standing: AnnouncementStatus) -> None:
            loop.call_soon_threadsafe(self._tell, standing)

        await self._renamed.wait()
        while self._name and not self._closing:
            self._renamed.clear()
            try:
                announcement = announce(
                    microduck(self._name),
                    service_type=self._service_type,
                    on_change=on_change,
                    wait=False,
                )
            except MissingExtraError as error:
                self._tell(AnnouncementStatus(problem=str(error)))
                return
            await self._renamed.wait()
            await asyncio.to_thread(announcement.close)

    def _tell(self, standing: AnnouncementStatus) -> None:
        if standing.problem:
            log.warning("%s", standing.problem)
        if record := standing.record:
            log.info("announced as %s at %s", record.name, ", ".join(record.addresses))
        self._on_change(standing)
