"""Downloads a release, verifies it and unpacks it into the staging folder.

If the live release has the same dependencies, only the project's own code is downloaded.
"""

import contextlib
import io
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from ducklib.backoff import Backoff
from protocols.errors import Code, RpcError
from protocols.release import INSTALLED_MANIFEST, IndexEntry, Part, ReleaseManifest, Reuse
from protocols.update import Phase
from updater import archive, trust
from updater.file_operations import CHUNK_BYTES
from updater.http import TemporaryError
from updater.run_log import RunLog
from updater.sources import PublishedRelease

TRIES = 4
"""A download is given up after this many attempts in a row that receive nothing."""
SPARE_BYTES = 32 * 1024 * 1024
_RESUME_DELAY_S = 0.5
_ASSUMED_COMPRESSION_RATIO = 4
_MAX_INDEX_LINE_BYTES = 16 * 1024


def _file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _format_size(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 1_000_000 else f"{size / 1e3:.1f} kB"


def _read_chunks(path: str) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        yield from iter(partial(file.read, CHUNK_BYTES), b"")


def _matches(path: str, entry: IndexEntry) -> bool:
    try:
        found = os.lstat(path)
        alike = found.st_size == entry.size and bool(found.st_mode & 0o100) == entry.executable
        return alike and stat.S_ISREG(found.st_mode) and trust.sha256_of(path) == entry.sha256
    except OSError:
        return False


@dataclass(frozen=True)
class VerifiedRelease:
    """A published release whose manifest has a trusted signature."""

    published: PublishedRelease
    keyring: trust.Keyring
    manifest: ReleaseManifest
    manifest_bytes: bytes
    signer: str


class Stager:
    def __init__(self, run: RunLog, release: VerifiedRelease) -> None:
        self._run = run
        self._release = release
        self._store = run.component.store
        self._disk = run.component.disk
        self._folder = self._store.staging(release.manifest.version)
        settings = run.component.settings
        self._max_bytes = settings.max_uncompressed_bytes
        unpacked_size = release.manifest.unpacked_size or self._max_bytes
        if unpacked_size > self._max_bytes:
            message = f"the release unpacks to more than {self._max_bytes} bytes"
            raise RpcError(Code.ARCHIVE_TOO_LARGE, message)
        self._limits = archive.Limits(unpacked_size, settings.max_archive_entries)

    def stage(self) -> Path:
        reuse = self._release.manifest.reuse
        parts = (reuse.index.sha256, reuse.code.sha256) if reuse else ()
        self._store.clear_staging()
        self._store.clear_downloads(keep=(self._release.manifest.sha256, *parts))
        self._disk.ensure_folder(self._store.downloads)
        if reuse and self._store.current:
            try:
                self._stage_by_reuse(reuse, self._store.current)
            except TemporaryError:
                raise  # Downloading the whole release would fail in the same way.
            except RpcError as error:
                self._run.note(f"taking the whole release: {error.message}")
                self._store.clear_staging()
        if not self._folder.exists():
            self._stage_whole()
        self._disk.remove(self._folder / INSTALLED_MANIFEST)
        self._disk.create(self._folder / INSTALLED_MANIFEST, [self._release.manifest_bytes])
        return self._folder

    def _stage_whole(self) -> None:
        manifest = self._release.manifest
        size = manifest.size or 0
        path = self._store.downloads / manifest.sha256
        unpacked_size = manifest.unpacked_size or _ASSUMED_COMPRESSION_RATIO * size
        self._require_space(size - _file_size(path) + unpacked_size)
        self._run.enter(Phase.DOWNLOADING, _format_size(size) if size else None)
        signature = self._release.published.signature(manifest.sig_url)

        def verify() -> None:
            self._run.enter(Phase.VERIFYING)
            self._release.keyring.verify_artifact(path, manifest, signature)

        self._fetch(manifest.url, path, manifest.size, verify)
        self._run.enter(Phase.EXTRACTING)
        archive.unpack(path, self._folder, self._limits, self._disk, self._run.report_progress)

    def _stage_by_reuse(self, reuse: Reuse, installed: str) -> None:
        old = str(self._store.path(installed))
        # Reused files are normally hard-linked. Those of the golden release (the last resort) are
        # copied instead, so that damage to one file cannot ruin both releases.
        copying = installed == self._run.component.golden()
        self._require_space(reuse.index.size + reuse.code.size)
        self._run.enter(Phase.DOWNLOADING, _format_size(reuse.index.size + reuse.code.size))
        index = self._fetch_part(reuse.index, "the index")
        code = self._fetch_part(reuse.code, "the code")

        self._run.enter(Phase.VERIFYING, f"the files to reuse from {installed}")
        count = 0
        new_bytes = 0
        for entry in self._read_index(index):
            count += 1
            new_bytes += entry.size if entry.in_code or copying else 0
            if not (entry.in_code or entry.link or _matches(f"{old}/{entry.path}", entry)):
                raise trust.unverified(f"{entry.path} is not as in {installed}")
            self._run.report_progress()
        self._require_space(new_bytes)

        self._run.enter(Phase.EXTRACTING)
        tree = archive.TreeWriter(self._folder, self._limits, self._disk)
        archive.extract(code, tree, lambda done, total: None)
        for done, entry in enumerate(self._read_index(index)):
            _add_entry(entry, old, tree, copying=copying)
            self._run.report_progress(done, count)
        tree.finish()
        self._run.note(f"reused the unchanged files of {installed}")

    def _read_index(self, index: Path) -> Iterator[IndexEntry]:
        with index.open("rb") as file, archive.decompressed(file) as reader:
            lines = io.BufferedReader(reader)
            for number, line in enumerate(iter(lambda: lines.readline(_MAX_INDEX_LINE_BYTES), b"")):
                try:
                    entry = IndexEntry.model_validate_json(line)
                except ValidationError:
                    raise trust.unverified(f"line {number + 1} of the index is damaged") from None
                is_normal = trust.safe_relative_path(entry.path) == entry.path
                if number >= self._limits.entries or not is_normal:
                    raise trust.unverified(f"line {number + 1} of the index is out of bounds")
                yield entry

    def _fetch_part(self, part: Part, what: str) -> Path:
        path = self._store.downloads / part.sha256
        self._fetch(part.url, path, part.size, lambda: trust.verify_digest(path, part.sha256, what))
        return path

    def _fetch(self, url: str, path: Path, size: int | None, verify: Callable[[], None]) -> None:
        """Download and verify. A corrupt file is deleted, and a partial one kept to resume."""
        kept = _file_size(path)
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
        backoff = Backoff(first_s=1.0, longest_s=4.0)
        while (offset := _file_size(path)) != size or not path.exists():
            try:
                with contextlib.closing(self._release.published.chunks(url, offset)) as chunks:
                    self._disk.append(path, self._count_bytes(chunks, offset, size))
                return
            except TemporaryError as error:
                if _file_size(path) > offset:
                    failures = 0
                    backoff.reset()
                else:
                    failures += 1
                if failures == TRIES:
                    raise
                self._run.note(f"trying again: {error.message}")
                self._run.env.sleep(backoff.next_delay_s() if failures else _RESUME_DELAY_S)

    def _count_bytes(self, chunks: Iterator[bytes], done: int, size: int | None) -> Iterator[bytes]:
        for chunk in chunks:
            done += len(chunk)
            if done > (self._max_bytes if size is None else size):
                raise trust.unverified("the download is longer than its manifest allows")
            yield chunk
            self._run.report_progress(done, size)

    def _require_space(self, size: int) -> None:
        needed = size + SPARE_BYTES
        free = shutil.disk_usage(self._store.downloads).free
        if free < needed:
            message = f"the update needs {needed / 1e6:.0f} MB in {self._store.folder}"
            raise RpcError(Code.PREFLIGHT_FAILED, f"{message}, and {free / 1e6:.0f} MB are free")


def _add_entry(entry: IndexEntry, old: str, tree: archive.TreeWriter, *, copying: bool) -> None:
    if entry.in_code:
        if entry.path not in tree:
            raise trust.unverified(f"the code archive lacks {entry.path}")
    elif entry.link:
        tree.add_symlink(entry.path, entry.link)
    elif copying:
        tree.add_file(entry.path, entry.size, entry.executable, _read_chunks(f"{old}/{entry.path}"))
    else:
        tree.add_hard_link(entry.path, entry.size, f"{old}/{entry.path}")
