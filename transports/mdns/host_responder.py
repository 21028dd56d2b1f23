"""Answers mDNS queries for a host name, on each network with that network's address alone.

A client uses whichever address it is given, and that of a robot's USB port is useless on wifi.
"""

import socket
from dataclasses import replace

# zeroconf leaves two of these documented classes out of its `__all__`.
from zeroconf import (  # type: ignore[attr-defined]
    AddressResolverIPv4,
    DNSAddress,
    DNSQuestionType,
    RecordUpdate,
    RecordUpdateListener,
    Zeroconf,
)

from protocols.discovery import ServiceRecord
from transports.mdns.addresses import local_addresses
from transports.mdns.responder import errors_as_os_errors, to_info

PROBE_MS = 1500
"""Over a second, because a host that has just answered waits that long before it does so again."""

_IP_MULTICAST_ALL = 49
_IPV4_BYTES = 4


class ZeroconfHostResponder(RecordUpdateListener):
    def __init__(self) -> None:
        self._by_address: dict[str, Zeroconf] = {}
        self._claimants: set[str] = set()

    def addresses(self) -> tuple[str, ...] | None:
        return local_addresses() or None

    def probe(self, record: ServiceRecord) -> None:
        self._host = record.server
        self._claimants = set()
        with errors_as_os_errors():
            for address in record.addresses:
                zc = self._by_address[address] = Zeroconf([address])
                zc.add_listener(self, None)
                question = AddressResolverIPv4(record.server)
                if question.request(zc, PROBE_MS, DNSQuestionType.QM):
                    self._claimants.update(question.parsed_addresses())

    def take_claimants(self) -> set[str]:
        claimants, self._claimants = self._claimants, set()
        return claimants.copy()  # zeroconf's threads may still add to the old set.

    def register(self, record: ServiceRecord) -> None:
        with errors_as_os_errors():
            for address, zc in self._by_address.items():
                # By default Linux gives a socket the queries from every network.
                for reader in zc.engine.readers:
                    reader.sock.setsockopt(socket.IPPROTO_IP, _IP_MULTICAST_ALL, 0)
                info = to_info(replace(record, addresses=(address,)))
                zc.register_service(info, cooperating_responders=True)

    def withdraw(self) -> None:
        while self._by_address:
            self._by_address.popitem()[1].close()

    def async_update_records(self, zc: Zeroconf, now: float, records: list[RecordUpdate]) -> None:
        for new in (update.new for update in records):
            is_claim = new.ttl > 0 and new.key == self._host
            if is_claim and isinstance(new, DNSAddress) and len(new.address) == _IPV4_BYTES:
                self._claimants.add(socket.inet_ntoa(new.address))
