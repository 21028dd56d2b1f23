"""A duck's emulated serial port: a pty, reached through a symlink with a fixed name."""

import contextlib
import os
import tty
from pathlib import Path

from ducksim.bus.baud import line_baud


class ServoPty:
    def __init__(self, link: Path) -> None:
        self._link = link
        # Keep robotd's end open here too, or reads of `fd` would fail whenever robotd is down.
        self.fd, self._robot_end = os.openpty()
        tty.setraw(self._robot_end)
        os.set_blocking(self.fd, False)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        # Link through /proc, not to /dev/pts/N. If this process were killed, the link would remain,
        # and /dev/pts/N could by then be a user's terminal.
        link.symlink_to(f"/proc/{os.getpid()}/fd/{self._robot_end}")

    @property
    def baud(self) -> int:
        return line_baud(self.fd)

    def read(self) -> bytes:
        try:
            return os.read(self.fd, 4096)
        except BlockingIOError:
            return b""

    def write(self, reply: bytes) -> None:
        with contextlib.suppress(BlockingIOError):  # As on a real bus, unread bytes are lost.
            os.write(self.fd, reply)

    def close(self) -> None:
        self._link.unlink(missing_ok=True)
        os.close(self.fd)
        os.close(self._robot_end)
