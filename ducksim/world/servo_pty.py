"""A duck's serial device: a pty, behind a link that keeps its name."""

import contextlib
import os
import tty
from pathlib import Path

from ducksim.bus.baud import line_baud


class ServoPty:
    def __init__(self, link: Path) -> None:
        self._link = link
        # The robot's end stays open here too, or ours would fail whenever robotd is down.
        self.fd, self._robot_end = os.openpty()
        tty.setraw(self._robot_end)
        os.set_blocking(self.fd, False)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        # Not /dev/pts/N: were we killed, that would soon be the name of someone's terminal.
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
        with contextlib.suppress(BlockingIOError):  # As on a wire, what nobody reads is lost.
            os.write(self.fd, reply)

    def close(self) -> None:
        self._link.unlink(missing_ok=True)
        os.close(self.fd)
        os.close(self._robot_end)
