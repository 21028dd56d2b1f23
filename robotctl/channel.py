"""Carries lines to a service and back. Another kind of address is another `Channel`."""

import contextlib
import socket
import time
from collections import deque
from pathlib import Path
from typing import Protocol

from protocols.line_splitter import LineSplitter, TooLong
from protocols.rpc import MAX_REPLY_BYTES

SEND_TIMEOUT_S = 5.0


class NotAdmittedError(ConnectionError):
    """The other end will not have this caller, for the reason in the message."""


class Channel(Protocol):
    """Every method raises OSError when the other end is gone."""

    def send(self, line: bytes) -> None: ...

    def receive(self, timeout_s: float | None) -> bytes | TooLong | None:
        """The next line, or None if none came in time."""

    def close(self) -> None:
        """Also from another thread, to wake a `receive`."""


class UnixChannel:
    def __init__(self, path: Path) -> None:
        self._splitter = LineSplitter(MAX_REPLY_BYTES)
        self._lines: deque[bytes | TooLong] = deque()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(SEND_TIMEOUT_S)
        try:
            self._socket.connect(str(path))
        except OSError:
            self._socket.close()
            raise

    def send(self, line: bytes) -> None:
        self._socket.settimeout(SEND_TIMEOUT_S)
        self._socket.sendall(line)

    def receive(self, timeout_s: float | None) -> bytes | TooLong | None:
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        while not self._lines:
            left_s = None if deadline is None else max(0.0, deadline - time.monotonic())
            self._socket.settimeout(left_s)
            try:
                data = self._socket.recv(64 * 1024)
            except (TimeoutError, BlockingIOError):
                return None
            if not data:
                raise ConnectionResetError("it closed the connection")
            self._lines.extend(self._splitter.feed(data))
        return self._lines.popleft()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
