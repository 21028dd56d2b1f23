"""Keeps each withdrawal of access under `/run` until the store on disk has it."""

import logging
import time
from collections.abc import Collection, Iterable

from ducklib.files import read_record
from ducklib.runtime_file import RuntimeFile
from protocols.config_store_format import (
    Revocation,
    RevocationKind,
    StoredConfig,
    UnsavedRevocations,
)
from protocols.consent import Consent
from protocols.file_parsing import DocumentError
from protocols.services import CONFIGD, Layout

log = logging.getLogger(__name__)


class Revocations:
    def __init__(self, layout: Layout) -> None:
        self.unsaved: tuple[Revocation, ...] = ()
        self._file = RuntimeFile(layout.runtime(CONFIGD.name) / "revocations.json", mode=0o600)
        try:
            if record := read_record(UnsavedRevocations, self._file.path):
                self.unsaved = record.revocations
        except DocumentError as error:
            log.error("consent is withdrawn, and revoked tokens may work again: %s", error)
            self.add(RevocationKind.CONSENT)

    @property
    def survive_restart(self) -> bool:
        """False if `/run` could not be written either."""
        return self._file.problem is None

    def add(self, kind: RevocationKind, name: str = "") -> None:
        others = (each for each in self.unsaved if (each.kind, each.name) != (kind, name))
        self._set_unsaved((*others, Revocation(kind=kind, name=name, at_unix_ns=time.time_ns())))

    def discard(self, saved: Collection[Revocation]) -> None:
        self._set_unsaved(tuple(each for each in self.unsaved if each not in saved))

    def _set_unsaved(self, unsaved: tuple[Revocation, ...]) -> None:
        self.unsaved = unsaved
        self._file.write(UnsavedRevocations(revocations=unsaved) if unsaved else None)


def apply(revocations: Iterable[Revocation], stored: StoredConfig) -> StoredConfig:
    for each in revocations:
        change: dict[str, object]
        match each.kind:
            case RevocationKind.CONSENT:
                change = {"consent": Consent(granted=False, changed_at=each.at_unix_ns // 10**9)}
            case RevocationKind.TOKEN:
                change = {"tokens": tuple(t for t in stored.tokens if t.name != each.name)}
            case RevocationKind.BOND:
                change = {"revoked_bonds": tuple(sorted({*stored.revoked_bonds, each.name}))}
        stored = stored.model_copy(update=change)
    return stored
