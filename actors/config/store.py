"""Stores the robot's name, PIN, tokens and consent in one JSON file, written atomically."""

import contextlib
import itertools
import logging
import secrets
from collections.abc import Callable
from pathlib import Path

from ducklib.fault_log import FaultLog
from ducklib.file_lock import file_lock
from ducklib.files import read_capped, read_record, replace_file
from protocols.config_store_format import FORMAT_VERSION, StoredConfig, Versioned
from protocols.errors import Code, RpcError
from protocols.file_parsing import DocumentError, parse_json
from protocols.services import Layout

LOCK_TIMEOUT_S = 2.0

log = logging.getLogger(__name__)


class _NewerFormatError(Exception):
    """A later release wrote the store, in a format that this release must not overwrite."""


class ConfigStore:
    """Reading never fails, so that a phone can still log in to repair a robot with a bad disk.

    When the store is unusable, the name and the PIN come from a spare file. That file holds no
    tokens or consent, because a stale copy could restore access that the owner has revoked.
    """

    def __init__(self, layout: Layout) -> None:
        self.path = layout.state / "config/config.json"
        self._spare = self.path.with_name("spare.json")
        # The lock is a separate file, because each write replaces the store's inode.
        self._lock_path = self.path.with_suffix(".lock")
        self._defaults = _new_config()
        self._fault = FaultLog(log, level=logging.ERROR)

    @property
    def is_unreadable(self) -> bool:
        """Whether the last `read` had to use the spare file."""
        return self._fault.text is not None

    def read(self) -> StoredConfig:
        try:
            try:
                # Writes are atomic, so a read needs no lock. This avoids filelock's slow import.
                stored = self._load()
            except (FileNotFoundError, DocumentError):
                stored = self._rewrite(lambda stored: stored)
        except (OSError, _NewerFormatError, RpcError) as error:
            self._fault.set(f"{self._explain(error)}; until then no token works and consent is off")
            return self._load_spare()
        self._fault.clear()
        return stored

    def update(self, change: Callable[[StoredConfig], StoredConfig]) -> StoredConfig:
        try:
            return self._rewrite(change)
        except (OSError, _NewerFormatError) as error:
            raise RpcError(Code.INTERNAL, f"not saved: {self._explain(error)}") from None

    def set(self, **members: object) -> StoredConfig:
        return self.update(lambda stored: stored.model_copy(update=members))

    def warnings(self) -> tuple[str, ...]:
        """Messages about the last `read`'s failure, if any, and damaged copies still on disk."""
        kept = []
        with contextlib.suppress(OSError):
            kept = sorted(self.path.parent.glob(f"{self.path.name}.damaged-*"))
        damaged = [
            f"the store was damaged, and is kept as {path}: check the name and the PIN, "
            "make tokens and give consent again, then delete that file"
            for path in kept[-3:]
        ]
        return (*filter(None, [self._fault.text]), *damaged)

    def _load(self) -> StoredConfig:
        data = read_capped(self.path)
        version = parse_json(Versioned, data, str(self.path)).format_version
        if version > FORMAT_VERSION:
            raise _NewerFormatError(
                f"{self.path} has format {version}, and this release knows {FORMAT_VERSION}: "
                "update the robot"
            )
        return parse_json(StoredConfig, data, str(self.path))

    def _rewrite(self, change: Callable[[StoredConfig], StoredConfig]) -> StoredConfig:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with file_lock(self._lock_path, LOCK_TIMEOUT_S):
                stored = change(self._load_or_recover())
                self._save(stored)
        except TimeoutError:
            message = f"another program holds {self._lock_path}: try again"
            raise RpcError(Code.BUSY, message) from None
        return stored

    def _load_or_recover(self) -> StoredConfig:
        try:
            return self._load()
        except FileNotFoundError:
            return self._defaults
        except DocumentError as error:
            self._keep_damaged_copy(error)
            return self._load_spare()

    def _save(self, stored: StoredConfig) -> None:
        _write(self.path, stored)
        # Make fresh defaults, so that a store that is deleted later is recreated with a new PIN.
        self._defaults = _new_config()
        try:
            _write(self._spare, stored.without_grants())
        except OSError as error:
            log.warning("could not write %s: %s", self._spare, error.strerror)
            self._spare.unlink(missing_ok=True)  # The old spare may hold the previous PIN.

    def _keep_damaged_copy(self, error: DocumentError) -> None:
        # The copy is a hard link, so the store stays in place. If it were renamed and the power
        # then failed, the next start would find no store and would reset the name and the PIN.
        paths = (self.path.with_name(f"{self.path.name}.damaged-{n}") for n in itertools.count(1))
        copy = next(path for path in paths if not path.exists() or path.samefile(self.path))
        if not copy.exists():
            copy.hardlink_to(self.path)
            log.error("the store is damaged, and is kept as %s: %s", copy, error)

    def _load_spare(self) -> StoredConfig:
        with contextlib.suppress(DocumentError):
            if spare := read_record(StoredConfig, self._spare):
                return spare.without_grants()
        return self._defaults

    def _explain(self, error: Exception) -> str:
        if isinstance(error, OSError):
            return f"cannot use {self.path} ({error.strerror}): check the disk and the file's owner"
        return str(error)


def _new_config() -> StoredConfig:
    # The random PIN is never 000000, which clients try by default.
    return StoredConfig(pairing_pin=f"{secrets.randbelow(999_999) + 1:06d}")


def _write(path: Path, stored: StoredConfig) -> None:
    replace_file(path, stored.model_dump_json(indent=2).encode() + b"\n", mode=0o600)
