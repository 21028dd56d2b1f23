"""Adds a number to an mDNS name that is taken, and starts again when the addresses change."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, Protocol, TypeVar

from protocols.discovery import ServiceRecord

NO_NETWORK = "waiting for a network: there is no address but loopback"


class NameTakenError(Exception):
    """Another host is announced under this name."""


class Responder(Protocol):
    """Publishes one record on the network. Any method may block, or raise OSError."""

    def addresses(self) -> tuple[str, ...] | None:
        """This machine's addresses, or None while it has no network."""

    def register(self, record: ServiceRecord) -> None:
        """Raises NameTakenError if it finds that another host announces the record's name."""

    def withdraw(self) -> None:
        """Stop announcing and listening, whether or not `register` succeeded."""


ResponderT = TypeVar("ResponderT", bound=Responder)


@dataclass(frozen=True)
class AnnouncementStatus:
    record: ServiceRecord | None = None
    problem: str | None = None
    """Why there is no record, or why its name is not the requested one."""


class NameConflictResolver(ABC, Generic[ResponderT]):
    """Keeps one record announced. Its name gets no number at first, then 2, 3 and so on."""

    failure_prefix: ClassVar[str]

    def __init__(self, responder: ResponderT) -> None:
        self._responder = responder
        self._number = 1
        self._record: ServiceRecord | None = None

    def update(self) -> AnnouncementStatus | None:
        """Update the record. Returns None if its name is taken: call again to try the next name."""
        try:
            return self._update()
        except NameTakenError:
            self.withdraw()
            self._number += 1
            return None
        except OSError as error:
            self.withdraw()
            return AnnouncementStatus(problem=f"{self.failure_prefix}: {error}")

    def withdraw(self) -> None:
        self._record = None
        self._responder.withdraw()

    def _update(self) -> AnnouncementStatus:
        addresses = self._responder.addresses()
        if self._record and self._record.addresses != addresses:
            self.withdraw()
            self._number = 1  # The name without a number may be free on the new network.
        if addresses is None:
            return AnnouncementStatus(problem=NO_NETWORK)
        if self._record is None:
            self._record = self._register(self._number, addresses)
        elif self._must_yield(addresses):
            raise NameTakenError
        conflict = self._describe_conflict(self._number) if self._number > 1 else None
        return AnnouncementStatus(self._record, conflict)

    @abstractmethod
    def _register(self, number: int, addresses: tuple[str, ...]) -> ServiceRecord:
        """Announce the name that has this number, or raise NameTakenError."""

    @abstractmethod
    def _must_yield(self, addresses: tuple[str, ...]) -> bool:
        """Whether another host has since announced the same name, and is the one to keep it."""

    @abstractmethod
    def _describe_conflict(self, number: int) -> str:
        """Tell the owner why the name has a number."""
