"""The config store: one JSON file, changed under a lock and replaced whole."""

import contextlib
import itertools
import logging
import secrets
from collections.abc import Callable, Iterator

from ducklib.file_lock import file_lock
from ducklib.files import read_record, replace_file
from protocols.config_store import FORMAT_VERSION, StoredConfig, Versioned
from protocols.errors import Code, RpcError
from protocols.parsing import MAX_DOCUMENT_BYTES, DocumentError, parse_json
from protocols.services import Layout

LOCK_WAIT_S = 2.0

log = logging.getLogger(__name__)


class _NewerFormatError(Exception):
    pass


class ConfigStore:
    """Reading never fails: a phone needs the PIN most when the disk is in trouble.

    A spare file repeats the name and the PIN for that case. It holds no token and no consent,
    which an old copy must not bring back.
    """

    def __init__(self, layout: Layout) -> None:
        self.path = layout.state / "config/config.json"
        self._spare = self.path.with_name("spare.json")
        self._first = _new_config()
        self._fault: str | None = None

    def read(self) -> StoredConfig:
        try:
            stored = self._load_sound() or self._rewrite(lambda stored: stored)
        except (OSError, _NewerFormatError, RpcError) as error:
            fault = f"{self._describe(error)}; until then no token works and consent is off"
            if fault != self._fault:
                log.error("%s", fault)
            self._fault = fault
            return self._salvage()
        self._fault = None
        return stored

    def update(self, change: Callable[[StoredConfig], StoredConfig]) -> StoredConfig:
        try:
            return self._rewrite(change)
        except (OSError, _NewerFormatError) as error:
            raise RpcError(Code.INTERNAL, f"not saved: {self._describe(error)}") from None

    def set(self, **members: object) -> StoredConfig:
        return self.update(lambda stored: stored.model_copy(update=members))

    def warnings(self) -> tuple[str, ...]:
        """As of the last `read`. A damaged file is reported for as long as it is kept."""
        kept = []
        with contextlib.suppress(OSError):
            kept = sorted(self.path.parent.glob(f"{self.path.name}.damaged-*"))
        damaged = [
            f"the store was damaged, and is kept as {path}: check the name and the PIN, "
            "make tokens and give consent again, then delete that file"
            for path in kept[-3:]
        ]
        return (*filter(None, [self._fault]), *damaged)

    def _load(self) -> StoredConfig:
        with self.path.open("rb") as file:
            data = file.read(MAX_DOCUMENT_BYTES + 1)
        version = parse_json(Versioned, data, str(self.path)).format_version
        if version > FORMAT_VERSION:
            raise _NewerFormatError(
                f"{self.path} has format {version}, and this release knows {FORMAT_VERSION}: "
                "update the robot"
            )
        return parse_json(StoredConfig, data, str(self.path))

    def _load_sound(self) -> StoredConfig | None:
        try:
            return self._load()
        except (FileNotFoundError, DocumentError):
            return None

    def _rewrite(self, change: Callable[[StoredConfig], StoredConfig]) -> StoredConfig:
        with self._locked():
            try:
                stored = self._load()
            except FileNotFoundError:
                stored = self._first
            except DocumentError as error:
                self._keep_aside(error)
                stored = self._salvage()
            stored = change(stored)
            replace_file(self.path, _encode(stored), mode=0o600)
            self._first = _new_config()  # Deleting the store must not bring back an old PIN.
            try:
                replace_file(self._spare, _encode(stored.without_grants()), mode=0o600)
            except OSError as error:
                log.warning("could not write %s: %s", self._spare, error.strerror)
                self._spare.unlink(missing_ok=True)  # It may hold the PIN before this one.
            return stored

    def _keep_aside(self, error: DocumentError) -> None:
        # A link, so that no power cut leaves the store missing, to pass for a first start.
        names = (self.path.with_name(f"{self.path.name}.damaged-{n}") for n in itertools.count(1))
        aside = next(name for name in names if not name.exists() or name.samefile(self.path))
        if not aside.exists():
            aside.hardlink_to(self.path)
            log.error("the store is damaged, and is kept as %s: %s", aside, error)

    def _salvage(self) -> StoredConfig:
        with contextlib.suppress(DocumentError):
            if spare := read_record(StoredConfig, self._spare):
                return spare.without_grants()
        return self._first

    def _describe(self, error: Exception) -> str:
        if isinstance(error, OSError):
            return f"cannot use {self.path} ({error.strerror}): check the disk and the file's owner"
        return str(error)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Not the store itself: each write replaces that, and a lock would stay with the old one.
        path = self.path.with_suffix(".lock")
        try:
            with file_lock(path, LOCK_WAIT_S):
                yield
        except TimeoutError:
            raise RpcError(Code.BUSY, f"another program holds {path}: try again") from None


def _new_config() -> StoredConfig:
    # Never 000000, which clients try by default.
    return StoredConfig(pairing_pin=f"{secrets.randbelow(999_999) + 1:06d}")


def _encode(stored: StoredConfig) -> bytes:
    return stored.model_dump_json(indent=2).encode() + b"\n"
