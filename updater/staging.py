"""Turns a verified manifest into a whole tree in the staging folder, by the cheapest way."""

import contextlib
import io
import os
import stat
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from protocols.errors import Code, RpcError
from protocols.release import IndexEntry, Part, ReleaseManifest, Reuse
from protocols.update import Phase
from updater import archive, trust
from updater.disk import CHUNK_BYTES
from updater.http import InterruptionError
from updater.run_log import RunLog
from updater.sources import Offer

TRIES = 4
"""In a row, with no byte gained."""
SPARE_BYTES = 32 * 1024 * 1024
_UNPACKED_PER_BYTE = 4
_MAX_INDEX_LINE_BYTES = 16 * 1024


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _amount(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 1_000_000 else f"{size / 1e3:.1f} kB"


def _contents(path: str) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        yield from iter(partial(file.read, CHUNK_BYTES), b"")


def _holds(path: str, entry: IndexEntry) -> bool:
    try:
        found = os.lstat(path)
        alike = found.st_size == entry.size and bool(found.st_mode & 0o100) == entry.executable
        return alike and stat.S_ISREG(found.st_mode) and trust.sha256_of(path) == entry.sha256
    except OSError:
        return False


class Stager:
    def __init__(
        self, run: RunLog, offer: Offer, manifest: ReleaseManifest, keyring: trust.Keyring
    ) -> None:
        self._run, self._offer, self._manifest, self._keyring = run, offer, manifest, keyring
        self._store, self._disk, settings = run.ledger.store, run.ledger.disk, run.ledger.settings
        self._folder = self._store.staging(manifest.version)
        self._most_bytes, unpacked = settings.max_uncompressed_bytes, manifest.unpacked_size
        if (unpacked or 0) > self._most_bytes:
            message = f"the release unpacks to more than {self._most_bytes} bytes"
            raise RpcError(Code.ARCHIVE_TOO_LARGE, message)
        self._limits = archive.Limits(unpacked or self._most_bytes, settings.max_archive_entries)

    def stage(self) -> Path:
        reuse, installed = self._manifest.reuse, self._store.current
        parts = (reuse.index.sha256, reuse.code.sha256) if reuse else ()
        self._store.clear_staging()
        self._store.clear_downloads(keep=(self._manifest.sha256, *parts))
        self._disk.ensure_folder(self._store.downloads)
        if reuse and installed:
            try:
                self._from_installed(reuse, installed)
                return self._folder
            except InterruptionError:
                raise  # The whole release would fare no better on this network.
            except RpcError as error:
                self._run.note(f"taking the whole release: {error.message}")
                self._store.clear_staging()
        self._from_artifact()
        return self._folder

    def _from_artifact(self) -> None:
        manifest, size = self._manifest, self._manifest.size or 0
        path = self._store.downloads / manifest.sha256
        self._require_room(
            size - _size(path) + (manifest.unpacked_size or _UNPACKED_PER_BYTE * size)
        )
        self._run.enter(Phase.DOWNLOADING, _amount(size) if size else None)
        signature = self._offer.signature(manifest.sig_url)

        def verify() -> None:
            self._run.enter(Phase.VERIFYING)
            self._keyring.verify_artifact(path, manifest, signature)

        self._fetch(manifest.url, path, manifest.size, verify)
        self._run.enter(Phase.EXTRACTING)
        archive.unpack(path, self._folder, self._limits, self._disk, self._run.advance)

    def _from_installed(self, reuse: Reuse, installed: str) -> None:
        # Links would share any later damage with golden, which is the copy of last resort.
        old, copying = str(self._store.path(installed)), installed == self._run.ledger.golden()
        self._require_room(reuse.index.size + reuse.code.size)
        self._run.enter(Phase.DOWNLOADING, _amount(reuse.index.size + reuse.code.size))
        index, code = self._part(reuse.index, "the index"), self._part(reuse.code, "the code")

        self._run.enter(Phase.VERIFYING, f"the files to reuse from {installed}")
        count = new_bytes = 0
        for entry in self._entries(index):
            count += 1
            new_bytes += entry.size if entry.in_code or copying else 0
            if not (entry.in_code or entry.link or _holds(f"{old}/{entry.path}", entry)):
                raise trust.unverified(f"{entry.path} is not as in {installed}")
            self._run.advance(count, None)
        self._require_room(new_bytes)

        self._run.enter(Phase.EXTRACTING)
        tree = archive.Tree(self._folder, self._limits, self._disk)
        archive.extract(code, tree, lambda done, total: None)
        for done, entry in enumerate(self._entries(index)):
            _place(entry, old, tree, copying=copying)
            self._run.advance(done, count)
        tree.finish()
        self._run.note(f"reused the unchanged files of {installed}")

    def _entries(self, index: Path) -> Iterator[IndexEntry]:
        with index.open("rb") as file, archive.decompressed(file) as reader:
            lines = io.BufferedReader(reader)
            for number, line in enumerate(iter(lambda: lines.readline(_MAX_INDEX_LINE_BYTES), b"")):
                try:
                    entry = IndexEntry.model_validate_json(line)
                except ValidationError:
                    raise trust.unverified(f"line {number + 1} of the index is damaged") from None
                if number >= self._limits.entries or trust.inner_path(entry.path) != entry.path:
                    raise trust.unverified(f"line {number + 1} of the index is out of bounds")
                yield entry

    def _part(self, part: Part, what: str) -> Path:
        path = self._store.downloads / part.sha256
        self._fetch(part.url, path, part.size, lambda: trust.verify_digest(path, part.sha256, what))
        return path

    def _fetch(self, url: str, path: Path, size: int | None, verify: Callable[[], None]) -> None:
        """What fails `verify` is deleted. What the network cuts short is kept, to be resumed."""
        kept = _size(path)
        if kept:
            self._run.note(f"resuming a download at byte {kept}")
        try:
            self._download(url, path, size)
            verify()
        except RpcError as error:
            if error.code != Code.VERIFICATION_FAILED:
                raise
            self._disk.remove(path)
            if not kept:
                raise
            self._run.enter(Phase.DOWNLOADING, "afresh: a power cut may have damaged the kept part")
            self._fetch(url, path, size, verify)

    def _download(self, url: str, path: Path, size: int | None) -> None:
        failures = 0
        while (offset := _size(path)) != size or not path.exists():
            try:
                with contextlib.closing(self._offer.chunks(url, offset)) as chunks:
                    self._disk.append(path, self._counted(chunks, offset, size))
                return
            except InterruptionError as error:
                failures = 0 if _size(path) > offset else failures + 1
                if failures == TRIES:
                    raise
                self._run.note(f"trying again: {error.message}")
                self._run.around.sleep(2**failures / 2)

    def _counted(self, chunks: Iterator[bytes], done: int, size: int | None) -> Iterator[bytes]:
        for chunk in chunks:
            done += len(chunk)
            if done > (self._most_bytes if size is None else size):
                raise trust.unverified("the download is longer than its manifest allows")
            yield chunk
            self._run.advance(done, size)

    def _require_room(self, size: int) -> None:
        needed, free = size + SPARE_BYTES, self._disk.free_bytes(self._store.downloads)
        if free < needed:
            raise RpcError(
                Code.PREFLIGHT_FAILED,
                f"the update needs {needed / 1e6:.0f} MB in {self._store.folder}, "
                f"and {free / 1e6:.0f} MB are free",
            )


def _place(entry: IndexEntry, old: str, tree: archive.Tree, *, copying: bool) -> None:
    if entry.in_code:
        if entry.path not in tree:
            raise trust.unverified(f"the code archive lacks {entry.path}")
    elif entry.link:
        tree.add_symlink(entry.path, entry.link)
    elif copying:
        tree.add_file(entry.path, entry.size, entry.executable, _contents(f"{old}/{entry.path}"))
    else:
        tree.add_hard_link(entry.path, entry.size, f"{old}/{entry.path}")
