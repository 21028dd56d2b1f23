"""The operations with which the update engine changes files and folders.

Each operation calls `step` first, so that a test can simulate a power cut at any of them.
"""

import ctypes
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from ducklib.files import fsync_path, read_record, replace_file
from protocols.file_parsing import DocumentError, M

CHUNK_BYTES = 256 * 1024
_FOLDER_MODE = 0o755

StrPath = str | Path
Chunks = Iterable[bytes | memoryview]


def read_if_valid(model: type[M], path: Path) -> M | None:
    """Read a JSON file. None if it is missing, unreadable or damaged."""
    try:
        return read_record(model, path)
    except DocumentError:
        return None


def damaged_copy(path: Path) -> Path:
    """Where a damaged file is kept until its owner deletes it."""
    return path.with_name(f"{path.name}.damaged")


class Disk:
    def step(self, action: str, path: StrPath) -> None:
        """Called before each change."""

    def make_folder(self, path: StrPath) -> None:
        self.step("make_folder", path)
        os.mkdir(path)  # noqa: PTH102
        os.chmod(path, _FOLDER_MODE)  # noqa: PTH101

    def create(self, path: StrPath, chunks: Chunks, mode: int = 0o644) -> None:
        """Write a new file. An existing path is an error, so a symlink is never followed."""
        self._write(path, chunks, os.O_EXCL, mode)

    def append(self, path: StrPath, chunks: Chunks) -> None:
        self._write(path, chunks, os.O_APPEND, 0o644)

    def symlink(self, path: StrPath, target: str) -> None:
        self.step("symlink", path)
        os.symlink(target, path)  # noqa: PTH211

    def hard_link(self, path: StrPath, source: StrPath) -> None:
        self.step("hard_link", path)
        os.link(source, path, follow_symlinks=False)

    def rename(self, source: Path, path: Path) -> None:
        self.step("rename", path)
        source.replace(path)

    def remove(self, path: Path) -> None:
        """Remove a file, a link or a tree, if it is there."""
        if os.path.lexists(path):
            self.step("remove", path)
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()

    def set_aside(self, path: Path) -> None:
        self.remove(damaged_copy(path))
        self.rename(path, damaged_copy(path))
        self.flush(path.parent)

    def flush(self, path: Path) -> None:
        """Make a file's contents, or a folder's list of entries, survive a power cut."""
        self.step("flush", path)
        fsync_path(path)

    def flush_all(self, path: Path) -> None:
        """Flush the whole filesystem that holds `path`, which is much faster than file by file."""
        self.step("flush_all", path)
        descriptor = os.open(path, os.O_RDONLY)
        try:
            if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
        finally:
            os.close(descriptor)

    def ensure_folder(self, path: Path) -> None:
        if not path.is_dir():
            self.ensure_folder(path.parent)
            self.make_folder(path)
            self.flush(path.parent)

    def replace(self, path: Path, data: bytes) -> None:
        replace_file(path, data, before_step=self.step)

    def _write(self, path: StrPath, chunks: Chunks, flag: int, mode: int) -> None:
        self.step("open", path)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | flag, mode)
        try:
            os.fchmod(descriptor, mode)  # Other users must be able to read it, despite the umask.
            for chunk in chunks:
                self.step("write", path)
                written = 0
                while written < len(chunk):
                    written += os.write(descriptor, chunk[written:])
        finally:
            os.close(descriptor)
