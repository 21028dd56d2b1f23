"""Decides which `.local` host name to announce, and who keeps a name that two hosts have."""

from collections.abc import Collection
from ipaddress import ip_address
from typing import Protocol

from protocols.discovery import ServiceRecord, host_name
from transports.mdns.name_conflict import NameConflictResolver, NameTakenError, Responder

_SERVICE_TYPE = "_device-info._tcp.local."
"""zeroconf answers for a host only as part of a service. This type offers nothing to connect to."""


class HostResponder(Responder, Protocol):
    def probe(self, record: ServiceRecord) -> None:
        """Ask who has the record's host name, and go on listening for that name."""

    def take_claimants(self) -> Collection[str]:
        """The addresses that were announced for that name since the last call."""


class HostNameResolver(NameConflictResolver[HostResponder]):
    failure_prefix = "cannot announce a host name"

    def __init__(self, responder: HostResponder, robot_name: str) -> None:
        super().__init__(responder)
        self._robot_name = robot_name

    def _register(self, number: int, addresses: tuple[str, ...]) -> ServiceRecord:
        host = host_name(self._robot_name, number)
        instance = f"{host.removesuffix('.local')}.{_SERVICE_TYPE}"
        record = ServiceRecord(_SERVICE_TYPE, instance, f"{host}.", 0, {}, addresses)
        self._responder.probe(record)
        if self._rivals(addresses):
            raise NameTakenError
        self._responder.register(record)
        return record

    def _must_yield(self, addresses: tuple[str, ...]) -> bool:
        """Of two hosts that already use one name, the higher address keeps it (RFC 6762, 8.2)."""
        for rival in map(ip_address, self._rivals(addresses)):
            # Our address on the rival's network is the one that shares the longest prefix with it.
            ours = min(map(ip_address, addresses), key=lambda each: int(each) ^ int(rival))
            if int(rival) > int(ours):
                return True
        return False

    def _describe_conflict(self, number: int) -> str:
        wanted = host_name(self._robot_name)
        actual = host_name(self._robot_name, number)
        return f"another host on this network is {wanted}, so this robot is {actual}: rename one"

    def _rivals(self, addresses: tuple[str, ...]) -> set[str]:
        """Avahi on this same board may announce the name too, and is no rival."""
        return set(self._responder.take_claimants()).difference(addresses)
