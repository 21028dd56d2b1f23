"""Decides which `.local` host name to announce, as addresses change and other hosts claim it."""

from collections.abc import Collection
from ipaddress import ip_address
from typing import Protocol

from protocols.discovery import ServiceRecord, host_name
from transports.mdns.name_conflict import NO_NETWORK, AnnouncementStatus

_SERVICE_TYPE = "_device-info._tcp.local."
"""zeroconf answers for a host only as part of a service. This type offers nothing to connect to."""


class HostResponder(Protocol):
    """Answers for one host name. Any method may block, or raise OSError."""

    def addresses(self) -> tuple[str, ...] | None:
        """This machine's addresses, or None while it has no network."""

    def probe(self, record: ServiceRecord) -> None:
        """Ask who has the record's host name, and go on listening for that name."""

    def take_claimants(self) -> Collection[str]:
        """The addresses that were announced for that name since the last call."""

    def register(self, record: ServiceRecord) -> None: ...

    def withdraw(self) -> None:
        """Undo `probe` and `register`, whether or not they succeeded."""


class HostNameResolver:
    def __init__(self, responder: HostResponder, robot_name: str) -> None:
        self._responder = responder
        self._robot_name = robot_name
        self._number = 1
        self._record: ServiceRecord | None = None

    def update(self) -> AnnouncementStatus | None:
        """Update the record. Returns None if its name is taken: call again to try the next name."""
        try:
            return self._update()
        except OSError as error:
            self.withdraw()
            return AnnouncementStatus(problem=f"cannot announce a host name: {error}")

    def withdraw(self) -> None:
        self._record = None
        self._responder.withdraw()

    def _update(self) -> AnnouncementStatus | None:
        addresses = self._responder.addresses()
        if self._record and self._record.addresses != addresses:
            self.withdraw()
            self._number = 1  # The name without a number may be free on the new network.
        if addresses is None:
            return AnnouncementStatus(problem=NO_NETWORK)
        if not (self._may_keep(addresses) if self._record else self._claim(addresses)):
            self.withdraw()
            self._number += 1
            return None
        if self._number == 1:
            return AnnouncementStatus(self._record)
        wanted = host_name(self._robot_name)
        actual = host_name(self._robot_name, self._number)
        clash = f"another host on this network is {wanted}, so this robot is {actual}: rename one"
        return AnnouncementStatus(self._record, clash)

    def _claim(self, addresses: tuple[str, ...]) -> bool:
        host = host_name(self._robot_name, self._number)
        instance = f"{host.removesuffix('.local')}.{_SERVICE_TYPE}"
        record = ServiceRecord(_SERVICE_TYPE, instance, f"{host}.", 0, {}, addresses)
        self._responder.probe(record)
        if self._rivals(addresses):
            return False
        self._responder.register(record)
        self._record = record
        return True

    def _may_keep(self, addresses: tuple[str, ...]) -> bool:
        """Of two hosts that already use one name, the higher address keeps it (RFC 6762, 8.2)."""
        for rival in map(ip_address, self._rivals(addresses)):
            ours = min(map(ip_address, addresses), key=lambda each: int(each) ^ int(rival))
            if int(rival) > int(ours):  # `ours` shares the longest prefix, so is on that network.
                return False
        return True

    def _rivals(self, addresses: tuple[str, ...]) -> set[str]:
        """Avahi on this same board may announce the name too, and is no rival."""
        return set(self._responder.take_claimants()).difference(addresses)
