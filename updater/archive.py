"""Writes a verified `.tar.zst` out as a tree, within limits and never outside it."""

import contextlib
import io
import os
import tarfile
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import zstandard

from protocols.errors import Code, RpcError
from protocols.release import MAX_ZSTD_WINDOW_BYTES
from updater import trust
from updater.disk import Chunks, Disk

_MAX_HEADER_BYTES = 64 * 1024
_READ_AHEAD_BYTES = 512 * 1024


@dataclass(frozen=True)
class Limits:
    bytes: int
    entries: int


class Tree:
    """A new folder being filled. Links are made last, so nothing is ever written through one."""

    def __init__(self, root: Path, limits: Limits, disk: Disk) -> None:
        disk.ensure_folder(root)
        self._root, self._limits, self._disk = str(root), limits, disk
        self._folders = {"", "."}
        self._links: dict[str, str] = {}
        self._bytes = 0
        self.files: set[str] = set()

    def add_folder(self, name: str) -> None:
        path = trust.inner_path(name)
        if path not in self._folders:
            self._claim(path, 0)
            self._disk.make_folder(f"{self._root}/{path}")
            self._folders.add(path)

    def add_file(self, name: str, size: int, executable: bool, chunks: Chunks) -> None:
        self._disk.create(self._claim_file(name, size), chunks, 0o755 if executable else 0o644)

    def add_hard_link(self, name: str, size: int, source: str) -> None:
        self._disk.hard_link(self._claim_file(name, size), source)

    def add_twin(self, name: str, original: str) -> None:
        """A second name for a file that is already in the tree."""
        if (path := trust.inner_path(original)) not in self.files:
            raise trust.unverified(f"{name!r} links to {original!r}, no file of the release")
        self.add_hard_link(name, 0, f"{self._root}/{path}")

    def add_symlink(self, name: str, target: str) -> None:
        path = trust.inner_path(name)
        self._claim(path, 0)
        self._links[path] = target

    def finish(self) -> None:
        trust.check_links(self._links)
        for path, target in self._links.items():
            self._disk.symlink(f"{self._root}/{path}", target)

    def __contains__(self, path: str) -> bool:
        return path in self.files or path in self._links or path in self._folders

    def _claim_file(self, name: str, size: int) -> str:
        path = trust.inner_path(name)
        self._claim(path, size)
        self.files.add(path)
        return f"{self._root}/{path}"

    def _claim(self, path: str, size: int) -> None:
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
        if len(self.files) + len(self._links) + len(self._folders) - 2 >= self._limits.entries:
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


class _Stream:
    """The decompressed bytes, which a second core prepares while the first writes files."""

    def __init__(self, reader: zstandard.ZstdDecompressionReader, pool: Executor) -> None:
        self._reader, self._pool = reader, pool
        self._ahead, self._unread, self._position = self._read_ahead(), memoryview(b""), 0
        self.header_bytes = 0

    def _read_ahead(self) -> Future[bytes]:
        return self._pool.submit(self._reader.read, _READ_AHEAD_BYTES)

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        self.read(position - self._position)

    def read(self, size: int) -> bytes:
        """For tarfile, which would load a header of any size whole."""
        self.header_bytes += size
        if size < 0 or self.header_bytes > _MAX_HEADER_BYTES:
            raise _too_large(f"has a tar header over {_MAX_HEADER_BYTES} bytes")
        return b"".join(self.contents(size))

    def contents(self, size: int) -> Iterator[memoryview]:
        while size:
            if not self._unread:
                self._unread, self._ahead = memoryview(self._ahead.result()), self._read_ahead()
            if not self._unread:
                # tarfile takes a stream that stops between two entries for a whole archive.
                raise trust.unverified("the archive is cut short")
            chunk, self._unread = self._unread[:size], self._unread[size:]
            size -= len(chunk)
            self._position += len(chunk)
            yield chunk


class _Header(tarfile.TarInfo):
    """tarfile takes a damaged header, anywhere but first, for the end of the archive."""

    @classmethod
    def fromtarfile(cls, tarfile_: tarfile.TarFile) -> "_Header":
        try:
            return super().fromtarfile(tarfile_)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise trust.unverified(f"the archive is damaged: {error}") from None


def extract(archive: Path, tree: Tree, on_progress: Callable[[int, int], None]) -> None:
    with archive.open("rb") as file, decompressed(file) as reader, ThreadPoolExecutor(1) as pool:
        total, stream = os.fstat(file.fileno()).st_size, _Stream(reader, pool)
        try:
            tar = tarfile.TarFile(fileobj=stream, tarinfo=_Header)  # type: ignore[arg-type]
            while member := tar.next():
                _add(member, stream, tree)
                stream.header_bytes = 0
                tar.members.clear()  # type: ignore[attr-defined]
                on_progress(file.tell(), total)
        except tarfile.TarError as error:
            raise trust.unverified(f"the archive is damaged: {error}") from None


def _add(member: tarfile.TarInfo, stream: _Stream, tree: Tree) -> None:
    if member.isreg() and not member.issparse() and member.size >= 0:
        executable = bool(member.mode & 0o100)
        tree.add_file(member.name, member.size, executable, stream.contents(member.size))
    elif member.isdir():
        tree.add_folder(member.name)
    elif member.issym():
        tree.add_symlink(member.name, member.linkname)
    elif member.islnk():
        tree.add_twin(member.name, member.linkname)
    else:
        raise trust.unverified(f"{member.name!r} is no plain file, folder or link")


def unpack(
    archive: Path,
    folder: Path,
    limits: Limits,
    disk: Disk,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    tree = Tree(folder, limits, disk)
    extract(archive, tree, on_progress)
    tree.finish()
