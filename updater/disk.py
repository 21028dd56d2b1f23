"""Every change that the engine makes to a filesystem.

Each primitive passes through `step` first, so a test can stop a run at any one of them.
"""

import ctypes
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

CHUNK_BYTES = 256 * 1024
_FOLDER_MODE = 0o755

StrPath = str | Path
Chunks = Iterable[bytes | memoryview]


class Disk:
    def step(self, action: str, path: StrPath) -> None:
        """Called before each change."""

    def make_folder(self, path: StrPath) -> None:
        self.step("make_folder", path)
        os.mkdir(path)  # noqa: PTH102
        os.chmod(path, _FOLDER_MODE)  # noqa: PTH101

    def create(self, path: StrPath, chunks: Chunks, mode: int = 0o644) -> None:
        """Write a new file. It never writes through a name that exists, which may be a link."""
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

    def flush(self, path: Path) -> None:
        """Make a file's contents, or a folder's names, survive a power cut."""
        self.step("flush", path)
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def flush_all(self, path: Path) -> None:
        """Flush the whole filesystem that holds `path`: for a tree, far quicker than each file."""
        self.step("flush_all", path)
        descriptor = os.open(path, os.O_RDONLY)
        try:
            if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
        finally:
            os.close(descriptor)

    def free_bytes(self, path: Path) -> int:
        return shutil.disk_usage(path).free

    def ensure_folder(self, path: Path) -> None:
        if not path.is_dir():
            self.ensure_folder(path.parent)
            self.make_folder(path)
            self.flush(path.parent)

    def replace(self, path: Path, data: bytes) -> None:
        """Write a small file so that a power cut leaves either the old or the new."""
        scratch = path.with_name(f".{path.name}.new")
        self.remove(scratch)
        self.create(scratch, [data])
        self.flush(scratch)
        self.rename(scratch, path)
        self.flush(path.parent)

    def _write(self, path: StrPath, chunks: Chunks, flag: int, mode: int) -> None:
        self.step("open", path)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | flag, mode)
        try:
            os.fchmod(
                descriptor, mode
            )  # The daemons read these as other users, whatever our umask.
            for chunk in chunks:
                self.step("write", path)
                written = 0
                while written < len(chunk):
                    written += os.write(descriptor, chunk[written:])
        finally:
            os.close(descriptor)
