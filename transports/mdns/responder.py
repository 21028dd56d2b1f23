"""Answers mDNS queries for one service record.

Each registration creates a new Zeroconf instance, which listens on that record's IP addresses.
"""

import contextlib
from collections.abc import Iterator

import zeroconf
from zeroconf import RecordUpdate, RecordUpdateListener, ServiceInfo, Zeroconf

from protocols.discovery import ServiceRecord
from transports.mdns.addresses import local_addresses
from transports.mdns.name_conflict import NameTakenError

TTL_S = 120
"""How long others may cache the record. With zeroconf's default, a robot that lost power would
stay listed for 75 minutes."""


@contextlib.contextmanager
def errors_as_os_errors() -> Iterator[None]:
    try:
        yield
    except (zeroconf.Error, RuntimeError) as error:
        raise OSError(f"zeroconf failed: {error!r}") from None


def to_info(record: ServiceRecord) -> ServiceInfo:
    return ServiceInfo(
        record.type,
        record.name,
        record.port,
        properties=dict(record.properties),
        server=record.server,
        parsed_addresses=list(record.addresses),
        other_ttl=TTL_S,
    )


class ZeroconfResponder(RecordUpdateListener):
    def __init__(self) -> None:
        self._zc: Zeroconf | None = None
        self._conflicting_server: str | None = None

    def addresses(self) -> tuple[str, ...] | None:
        return local_addresses() or None

    def register(self, record: ServiceRecord) -> None:
        self._record = record
        self._conflicting_server = None
        with errors_as_os_errors():
            self._zc = Zeroconf(list(record.addresses))
            self._zc.add_listener(self, None)
            try:
                self._zc.register_service(to_info(record))
            except zeroconf.NonUniqueNameException:
                raise NameTakenError from None

    def take_conflict(self) -> str | None:
        server, self._conflicting_server = self._conflicting_server, None
        return server

    def withdraw(self) -> None:
        zc, self._zc = self._zc, None
        if zc:
            zc.close()

    def async_update_records(self, zc: Zeroconf, now: float, records: list[RecordUpdate]) -> None:
        """Note any other host that announces our record's name. zeroconf calls this method.

        zeroconf itself checks for a conflict only before it registers. That misses two robots that
        start at the same time, and robots on two networks that are connected later.
        """
        for new in (update.new for update in records):
            if new.ttl > 0 and new.key == self._record.name:
                server = getattr(new, "server_key", None)  # Only SRV records have a server.
                if server not in (None, self._record.server):
                    self._conflicting_server = server
