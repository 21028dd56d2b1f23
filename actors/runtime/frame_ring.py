"""A ring buffer of video frames in shared memory.

One actor writes each frame, and sends readers a FrameSlot: the frame's offset, size and checksum.
Nobody takes a lock, so a slow reader loses frames and never holds up the writer.
"""

import mmap
import os
import zlib
from pathlib import Path

from actors.runtime.launch_context import Launch
from protocols.media_worker_messages import FrameSlot


def read_frame(slot: FrameSlot) -> bytes | None:
    """A copy of the frame, or None if the writer has since overwritten it."""
    try:
        with slot.ring.open("rb", buffering=0) as file:
            frame = os.pread(file.fileno(), slot.size, slot.offset)
    except FileNotFoundError:
        return None
    return frame if len(frame) == slot.size and zlib.crc32(frame) == slot.checksum else None


class FrameRing:
    """The writer's end. A frame lasts until about `capacity` more bytes have been written."""

    def __init__(self, path: Path, capacity: int) -> None:
        self._path = path
        self._next = 0
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        fd = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            # Reserve the space now, so that a full disk raises OSError here. Otherwise a later
            # write to the mapped memory would kill the process with SIGBUS.
            os.posix_fallocate(fd, 0, capacity)
            self._memory = mmap.mmap(fd, capacity)
        finally:
            os.close(fd)

    def write(self, frame: bytes) -> FrameSlot:
        size = len(frame)
        capacity = len(self._memory)
        if size > capacity:
            raise ValueError(f"a frame of {size} bytes does not fit a ring of {capacity}")
        offset = self._next if self._next + size <= capacity else 0
        self._next = offset + size
        self._memory[offset : self._next] = frame
        return FrameSlot(self._path, offset, size, zlib.crc32(frame))

    def close(self) -> None:
        """Free the memory, and delete the file with the pictures in it."""
        self._memory.close()
        self._path.unlink(missing_ok=True)


def ring_path(launch: Launch, name: str) -> Path:
    return launch.private_folder / f"{name}.ring"
