"""Frames in shared memory. One actor writes a ring, and a message names the slot to the others.

Nobody takes a lock, so a slow reader loses frames and never holds up the writer.
"""

import mmap
import os
import zlib
from dataclasses import dataclass
from pathlib import Path

from actors.runtime.system import Launch


@dataclass(frozen=True)
class FrameSlot:
    ring: Path
    offset: int
    size: int
    checksum: int
    """Unlike a sequence number, it needs no memory barrier, which Python cannot ask for."""

    def read(self) -> bytes | None:
        """A copy of the frame, or None if the writer has come round and overwritten it."""
        try:
            with self.ring.open("rb", buffering=0) as file:
                frame = os.pread(file.fileno(), self.size, self.offset)
        except FileNotFoundError:
            return None
        return frame if len(frame) == self.size and zlib.crc32(frame) == self.checksum else None


class FrameRing:
    """The writer's end. A frame lasts until about `capacity` more bytes have been written."""

    def __init__(self, path: Path, capacity: int) -> None:
        self._path, self._next = path, 0
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        fd = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            # On a full disk this raises, where a write to a sparse mapping would be SIGBUS.
            os.posix_fallocate(fd, 0, capacity)
            self._memory = mmap.mmap(fd, capacity)
        finally:
            os.close(fd)

    def write(self, frame: bytes) -> FrameSlot:
        size, capacity = len(frame), len(self._memory)
        if size > capacity:
            raise ValueError(f"a frame of {size} bytes does not fit a ring of {capacity}")
        offset = self._next if self._next + size <= capacity else 0
        self._next = offset + size
        self._memory[offset : self._next] = frame
        return FrameSlot(self._path, offset, size, zlib.crc32(frame))

    def close(self) -> None:
        """Give the memory back, and leave no picture behind."""
        self._memory.close()
        self._path.unlink(missing_ok=True)


def ring_path(launch: Launch, name: str) -> Path:
    """Beside the actors' sockets: only this service can read it, and it goes when they do."""
    return launch.layout.runtime(launch.system.name) / "actors" / f"{name}.ring"
