"""Carries one actor's messages over unix sockets, as length-prefixed frames. A send never waits."""

import select
import socket
import struct
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from actors.runtime.drop_counter import DropCounter

MAX_BACKLOG_BYTES = 256 * 1024
_READ_BYTES = 64 * 1024
_LENGTH = struct.Struct("!I")


@dataclass
class _Outgoing:
    sock: socket.socket
    unsent: bytearray = field(default_factory=bytearray)


@dataclass
class _Incoming:
    sock: socket.socket
    partial: bytearray = field(default_factory=bytearray)
    """The start of a frame that has not all arrived."""


class Mailbox:
    """Listens as `name` in a private folder, and keeps one connection to each peer it writes to."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.received = deque[bytes]()
        self.drops = DropCounter()
        self._folder = folder
        self._incoming: dict[int, _Incoming] = {}
        self._outgoing: dict[str, _Outgoing] = {}
        self._outgoing_names: dict[int, str] = {}
        """By descriptor, as `_incoming` is."""
        self._backlogged: set[int] = set()
        """The outgoing descriptors that have unsent bytes."""
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self._listener.bind(str(folder / name))
        self._listener.listen()

    @property
    def has_unsent(self) -> bool:
        return bool(self._backlogged)

    def post(self, to: str, frame: bytes, *, vital: bool) -> bool:
        """Queue a frame. False if the peer is gone, or is far behind and `vital` is not set."""
        peer = self._outgoing.get(to) or self._connect(to)
        if peer is None:
            return False
        if len(peer.unsent) > MAX_BACKLOG_BYTES and not vital:
            self.drops.count("messages to an actor that is not reading")
            return False
        peer.unsent += _LENGTH.pack(len(frame)) + frame
        return self._flush(to)

    def wait(self, watched: list[int], timeout_s: float | None) -> list[int]:
        """Wait, then send and receive what is ready. Returns the readable ones of `watched`.

        `select` is used for its microsecond timeouts. It needs descriptors to be below 1024.
        """
        # Read nothing more until `received` is empty. The kernel's socket buffers then fill up, so
        # the backlog builds at the senders and not in this process.
        sources = () if self.received else self._incoming
        listener = self._listener.fileno()
        readers = [listener, *sources, *self._outgoing_names, *watched]
        readable, writable, _ = select.select(readers, self._backlogged, (), timeout_s)
        for fd in writable:
            if fd not in readable:
                self._flush(self._outgoing_names[fd])
        ready = []
        for fd in readable:
            if fd in self._incoming:
                self._read(fd)
            elif fd in self._outgoing_names:
                self._disconnect(self._outgoing_names[fd])  # They are readable only at EOF.
            elif fd == listener:
                sock, _ = self._listener.accept()
                self._incoming[sock.fileno()] = _Incoming(sock)
            else:
                ready.append(fd)
        return ready

    def unlink_socket(self, name: str) -> None:
        """Remove a dead process's socket file."""
        (self._folder / name).unlink(missing_ok=True)

    def close(self) -> None:
        self._listener.close()
        for peer in self._incoming.values():
            peer.sock.close()
        for name in list(self._outgoing):
            self._disconnect(name)

    def _connect(self, name: str) -> _Outgoing | None:
        sock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        if sock.connect_ex(str(self._folder / name)):
            sock.close()
            return None
        self._outgoing_names[sock.fileno()] = name
        return self._outgoing.setdefault(name, _Outgoing(sock))

    def _disconnect(self, name: str) -> None:
        if peer := self._outgoing.pop(name, None):
            del self._outgoing_names[peer.sock.fileno()]
            self._backlogged.discard(peer.sock.fileno())
            peer.sock.close()

    def _flush(self, name: str) -> bool:
        peer = self._outgoing[name]
        try:
            del peer.unsent[: peer.sock.send(peer.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._disconnect(name)
            return False
        if peer.unsent:
            self._backlogged.add(peer.sock.fileno())
        elif self._backlogged:
            self._backlogged.discard(peer.sock.fileno())
        return True

    def _read(self, fd: int) -> None:
        peer = self._incoming[fd]
        try:
            chunk = peer.sock.recv(_READ_BYTES)
        except ConnectionError:
            chunk = b""
        if not chunk:
            del self._incoming[fd]
            peer.sock.close()
            return
        buffer = peer.partial
        buffer += chunk
        while len(buffer) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
            if len(buffer) < end:
                break
            self.received.append(bytes(buffer[_LENGTH.size : end]))
            del buffer[:end]
