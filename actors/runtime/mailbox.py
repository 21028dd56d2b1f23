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


class Mailbox:
    """Listens as `name` in a private folder, and keeps one connection to each peer it writes to."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.received = deque[bytes]()
        self.drops = DropCounter()
        self._folder = folder
        self._incoming: dict[socket.socket, bytearray] = {}
        self._outgoing: dict[str, _Outgoing] = {}
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self._listener.bind(str(folder / name))
        self._listener.listen()

    @property
    def has_unsent(self) -> bool:
        return any(peer.unsent for peer in self._outgoing.values())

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
        names = {peer.sock: name for name, peer in self._outgoing.items()}
        # Read nothing more until `received` is empty. The kernel's socket buffers then fill up, so
        # the backlog builds at the senders and not in this process.
        sources = [] if self.received else list(self._incoming)
        readers: list[socket.socket | int] = [self._listener, *sources, *names, *watched]
        writers = [peer.sock for peer in self._outgoing.values() if peer.unsent]
        readable, writable, _ = select.select(readers, writers, [], timeout_s)
        for sock in writable:
            self._flush(names[sock])
        for ready in readable:
            if ready is self._listener:
                self._incoming[self._listener.accept()[0]] = bytearray()
            elif isinstance(ready, socket.socket) and ready in names:
                self._disconnect(names[ready])  # Outgoing sockets are readable only at EOF.
            elif isinstance(ready, socket.socket):
                self._read(ready)
        return [fd for fd in readable if isinstance(fd, int)]

    def unlink_socket(self, name: str) -> None:
        """Remove a dead process's socket file."""
        (self._folder / name).unlink(missing_ok=True)

    def close(self) -> None:
        for sock in (self._listener, *self._incoming, *(p.sock for p in self._outgoing.values())):
            sock.close()

    def _connect(self, name: str) -> _Outgoing | None:
        sock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        if sock.connect_ex(str(self._folder / name)):
            sock.close()
            return None
        return self._outgoing.setdefault(name, _Outgoing(sock))

    def _disconnect(self, name: str) -> None:
        if peer := self._outgoing.pop(name, None):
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
        return True

    def _read(self, sock: socket.socket) -> None:
        try:
            chunk = sock.recv(_READ_BYTES)
        except ConnectionError:
            chunk = b""
        if not chunk:
            del self._incoming[sock]
            sock.close()
            return
        buffer = self._incoming[sock]
        buffer += chunk
        while len(buffer) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
            if len(buffer) < end:
                break
            self.received.append(bytes(buffer[_LENGTH.size : end]))
            del buffer[:end]
