"""Decides which mDNS record to announce, as addresses change and other robots claim its name."""

import secrets
from dataclasses import dataclass
from typing import Protocol

from protocols.capability_manifest import Manifest
from protocols.discovery import ServiceRecord, check_service_type, instance_name, write_txt

_SERVER_PREFIX = "ducktroupe-"
NO_NETWORK = "waiting for a network: there is no address but loopback"


class NameTakenError(Exception):
    """Another robot is announced under this name."""


class Responder(Protocol):
    """Publishes one record on the network. Any method may block, or raise OSError."""

    def addresses(self) -> tuple[str, ...] | None:
        """This machine's addresses, or None while it has no network."""

    def register(self, record: ServiceRecord) -> None:
        """Raises NameTakenError if another host already announces the record's name."""

    def take_conflict(self) -> str | None:
        """The host name in another record with our name, if one was seen since the last call."""

    def withdraw(self) -> None:
        """Undo `register`, whether or not it succeeded."""


@dataclass(frozen=True)
class AnnouncementStatus:
    record: ServiceRecord | None = None
    problem: str | None = None
    """Why there is no record, or why its name is not the requested one."""


@dataclass
class NameConflictResolver:
    """Creating one raises RecordError if the manifest or service type cannot be announced."""

    responder: Responder
    manifest: Manifest
    adapter: str
    service_type: str
    port: int

    def __post_init__(self) -> None:
        check_service_type(self.service_type)
        self._txt = write_txt(self.manifest, self.adapter)
        # Announce a random host name. Boards flashed from one image share their real host name, so
        # mDNS would merge their addresses.
        self._server = f"{_SERVER_PREFIX}{secrets.token_hex(4)}.local."
        self._name_number = 1
        self._record: ServiceRecord | None = None

    def update(self) -> AnnouncementStatus | None:
        """Update the record. Returns None if its name is taken: call again to try the next name."""
        try:
            return self._update()
        except NameTakenError:
            self.withdraw()
            self._name_number += 1
            return None
        except OSError as error:
            self.withdraw()
            return AnnouncementStatus(problem=f"cannot announce: {error}")

    def withdraw(self) -> None:
        self._record = None
        self.responder.withdraw()

    def _update(self) -> AnnouncementStatus:
        addresses = self.responder.addresses()
        if self._record and self._record.addresses != addresses:
            self.withdraw()
            self._name_number = 1  # The name without a number may be free on the new network.
        if addresses is None:
            return AnnouncementStatus(problem=NO_NETWORK)
        if self._record is None:
            name = instance_name(self.manifest.id, self.service_type, self._name_number)
            record = ServiceRecord(
                self.service_type, name, self._server, self.port, self._txt, addresses
            )
            self.responder.register(record)
            self._record = record
        elif (other_server := self.responder.take_conflict()) and self._yields_to(other_server):
            raise NameTakenError
        clash = f"another robot on this network is called {self.manifest.id}: rename one of the two"
        return AnnouncementStatus(self._record, clash if self._name_number > 1 else None)

    def _yields_to(self, other_server: str) -> bool:
        """Whether this robot must give up the contested name to the host `other_server`.

        Other software always keeps the name. Of two ducktroupe robots, the one whose host name
        sorts first keeps it.
        """
        return not other_server.startswith(_SERVER_PREFIX) or other_server < self._server
