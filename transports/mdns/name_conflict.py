"""What to announce: it follows the machine's addresses, and gives way to a namesake."""

import secrets
from dataclasses import dataclass
from typing import Protocol

from protocols.discovery import ServiceRecord, check_service_type, instance_name, write_txt
from protocols.manifest import Manifest

_SERVER_PREFIX = "ducktroupe-"


class NameTakenError(Exception):
    """Another robot answers to this name."""


class Responder(Protocol):
    """Puts one record on the network. A call may block, or raise OSError."""

    def addresses(self) -> tuple[str, ...] | None:
        """None while there is no network."""

    def register(self, record: ServiceRecord) -> None:
        """Raises NameTakenError."""

    def rival(self) -> str | None:
        """The server in another's record of our name, if one was heard since the last call."""

    def withdraw(self) -> None:
        """Undo `register`, whether or not it succeeded."""


@dataclass(frozen=True)
class AnnouncementStatus:
    record: ServiceRecord | None = None
    problem: str | None = None
    """Why there is no record, or why its name is not the one asked for."""


class NameConflictResolver:
    def __init__(
        self, responder: Responder, manifest: Manifest, adapter: str, service_type: str, port: int
    ) -> None:
        """Raises RecordError."""
        check_service_type(service_type)
        self._txt = write_txt(manifest, adapter)
        self._responder, self._id, self._type, self._port = (
            responder,
            manifest.id,
            service_type,
            port,
        )
        # Not the host's name: boards from one image share it, and would pool their addresses.
        self._server = f"{_SERVER_PREFIX}{secrets.token_hex(4)}.local."
        self._number = 1
        self._record: ServiceRecord | None = None

    def review(self) -> AnnouncementStatus | None:
        """Bring the record up to date. None if a name was taken: review again, for the next."""
        try:
            return self._review()
        except NameTakenError:
            self.withdraw()
            self._number += 1
            return None
        except OSError as error:
            self.withdraw()
            return AnnouncementStatus(problem=f"cannot announce: {error}")

    def withdraw(self) -> None:
        self._record = None
        self._responder.withdraw()

    def _review(self) -> AnnouncementStatus:
        addresses = self._responder.addresses()
        if self._record and self._record.addresses != addresses:
            self.withdraw()
            self._number = 1  # The name may be free on another network.
        if addresses is None:
            return AnnouncementStatus(
                problem="waiting for a network: there is no address but loopback"
            )
        if self._record is None:
            name = instance_name(self._id, self._type, self._number)
            record = ServiceRecord(self._type, name, self._server, self._port, self._txt, addresses)
            self._responder.register(record)
            self._record = record
        elif (rival := self._responder.rival()) and self._gives_way_to(rival):
            raise NameTakenError
        clash = f"another robot on this network is called {self._id}: rename one of the two"
        return AnnouncementStatus(self._record, clash if self._number > 1 else None)

    def _gives_way_to(self, rival: str) -> bool:
        """Of two of ours, exactly one does. Any other program may never."""
        return not rival.startswith(_SERVER_PREFIX) or rival < self._server
