"""Unpacks a `.tar.zst` release into a folder, within size limits and never outside the folder."""

import contextlib
import io
import tarfile
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import zstandard

from protocols.errors import Code, RpcError
from protocols.release import MAX_ZSTD_WINDOW_BYTES
from updater import trust
from updater.file_operations import Chunks, Disk

_MAX_HEADER_BYTES = 64 * 1024
_READ_AHEAD_BYTES = 512 * 1024
_ROOT_NAMES = ("", ".")


@dataclass(frozen=True)
class Limits:
    bytes: int
    entries: int


class TreeWriter:
    """Fills a new folder. Symlinks are created last, so nothing is written through one."""

    def __init__(self, root: Path, limits: Limits, disk: Disk) -> None:
        disk.ensure_folder(root)
        self._root = str(root)
        self._limits = limits
        self._disk = disk
        self._folders = set(_ROOT_NAMES)
        self._links: dict[str, str] = {}
        self._bytes = 0
        self._files: set[str] = set()

    def add_folder(self, name: str) -> None:
        path = trust.safe_relative_path(name)
        if path not in self._folders:
            self._reserve(path, 0)
            self._disk.make_folder(f"{self._root}/{path}")
            self._folders.add(path)

    def add_file(self, name: str, size: int, executable: bool, chunks: Chunks) -> None:
        self._disk.create(self._reserve_file(name, size), chunks, 0o755 if executable else 0o644)

    def add_hard_link(self, name: str, size: int, source: str) -> None:
        self._disk.hard_link(self._reserve_file(name, size), source)

    def add_internal_link(self, name: str, original: str) -> None:
        """Add a hard link to a file that is already in the folder."""
        if (path := trust.safe_relative_path(original)) not in self._files:
            raise trust.unverified(f"{name!r} links to {original!r}, no file of the release")
        self.add_hard_link(name, 0, f"{self._root}/{path}")

    def add_symlink(self, name: str, target: str) -> None:
        path = trust.safe_relative_path(name)
        self._reserve(path, 0)
        self._links[path] = target

    def finish(self) -> None:
        trust.check_links(self._links)
        for path, target in self._links.items():
            self._disk.symlink(f"{self._root}/{path}", target)

    def __contains__(self, path: str) -> bool:
        return path in self._files or path in self._links or path in self._folders

    def _reserve_file(self, name: str, size: int) -> str:
        path = trust.safe_relative_path(name)
        self._reserve(path, size)
        self._files.add(path)
        return f"{self._root}/{path}"

    def _reserve(self, path: str, size: int) -> None:
        """Check a new entry against the limits, and create its missing parent folders."""
        if path in self:
            raise trust.unverified(f"the release holds {path!r} twice, or as a folder and a link")
        missing = []
        parent = path
        while (parent := parent.rpartition("/")[0]) not in self._folders:
            missing.append(parent)
        for parent in reversed(missing):
            self.add_folder(parent)
        self._bytes += size
        if self._bytes > self._limits.bytes:
            raise _too_large(f"unpacks to more than {self._limits.bytes} bytes")
        folders = len(self._folders) - len(_ROOT_NAMES)
        if len(self._files) + len(self._links) + folders >= self._limits.entries:
            raise _too_large(f"has more than {self._limits.entries} entries")


def _too_large(how: str) -> RpcError:
    return RpcError(Code.ARCHIVE_TOO_LARGE, f"the release {how}")


@contextlib.contextmanager
def decompressed(file: io.BufferedReader) -> Iterator[zstandard.ZstdDecompressionReader]:
    decompressor = zstandard.ZstdDecompressor(max_window_size=MAX_ZSTD_WINDOW_BYTES)
    try:
        yield decompressor.stream_reader(file, read_across_frames=True, closefd=False)
    except zstandard.ZstdError as error:
        if "too much memory" in str(error):
            raise _too_large(f"needs a zstd window over {MAX_ZSTD_WINDOW_BYTES} bytes") from None
        raise trust.unverified(f"the archive is damaged: {error}") from None


class _ReadAheadStream:
    """A file object for tarfile. A second thread decompresses while this one writes files."""

    def __init__(self, reader: zstandard.ZstdDecompressionReader, pool: Executor) -> None:
        self._reader = reader
        self._pool = pool
        self._next_block = self._pool.submit(self._reader.read, _READ_AHEAD_BYTES)
        self._unread = memoryview(b"")
        self._position = 0
        self.header_bytes = 0

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        self.read(position - self._position)

    def read(self, size: int) -> bytes:
        """Read a tar header for tarfile, which does not itself limit the size of a header."""
        self.header_bytes += size
        if size < 0 or self.header_bytes > _MAX_HEADER_BYTES:
            raise _too_large(f"has a tar header over {_MAX_HEADER_BYTES} bytes")
        return b"".join(self.contents(size))

    def contents(self, size: int) -> Iterator[memoryview]:
        while size:
            if not self._unread:
                self._unread = memoryview(self._next_block.result())
                self._next_block = self._pool.submit(self._reader.read, _READ_AHEAD_BYTES)
            if not self._unread:
                # tarfile itself would accept an archive that is truncated between two entries.
                raise trust.unverified("the archive is cut short")
            chunk = self._unread[:size]
            self._unread = self._unread[size:]
            size -= len(chunk)
            self._position += len(chunk)
            yield chunk


class _StrictHeader(tarfile.TarInfo):
    """Raises on a damaged header, which tarfile would treat as the end of the archive."""

    @classmethod
    def fromtarfile(cls, tarfile_: tarfile.TarFile) -> "_StrictHeader":
        try:
            return super().fromtarfile(tarfile_)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise trust.unverified(f"the archive is damaged: {error}") from None


def extract(archive: Path, tree: TreeWriter, on_progress: Callable[[int, int], None]) -> None:
    with archive.open("rb") as file, decompressed(file) as reader, ThreadPoolExecutor(1) as pool:
        total = archive.stat().st_size
        stream = _ReadAheadStream(reader, pool)
        try:
            tar = tarfile.TarFile(fileobj=stream, tarinfo=_StrictHeader)  # type: ignore[arg-type]
            while member := tar.next():
                _add_member(member, stream, tree)
                stream.header_bytes = 0
                tar.members.clear()  # type: ignore[attr-defined]
                on_progress(file.tell(), total)
        except tarfile.TarError as error:
            raise trust.unverified(f"the archive is damaged: {error}") from None


def _add_member(member: tarfile.TarInfo, stream: _ReadAheadStream, tree: TreeWriter) -> None:
    if member.isreg() and not member.issparse() and member.size >= 0:
        executable = bool(member.mode & 0o100)
        tree.add_file(member.name, member.size, executable, stream.contents(member.size))
    elif member.isdir():
        tree.add_folder(member.name)
    elif member.issym():
        tree.add_symlink(member.name, member.linkname)
    elif member.islnk():
        tree.add_internal_link(member.name, member.linkname)
    else:
        raise trust.unverified(f"{member.name!r} is no plain file, folder or link")


def unpack(
    archive: Path,
    folder: Path,
    limits: Limits,
    disk: Disk,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    tree = TreeWriter(folder, limits, disk)
    extract(archive, tree, on_progress)
    tree.finish()
