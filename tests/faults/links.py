"""Test clients that never block, so that one thread can run several while the robot is frozen."""

import contextlib
import itertools
import json
import socket


class Link:
    """One JSON-RPC connection. A subclass writes lines, and passes each that it reads to `take`."""

    reading = True

    def __init__(self):
        self.closed = False
        self.answers = {}
        self.events = []
        self._ids = itertools.count(1)

    def call(self, method, /, **params):
        """Returns the id under which the answer will be in `answers`."""
        request_id = next(self._ids)
        self._send(id=request_id, method=method, params=params)
        return request_id

    def notify(self, method, /, **params):
        self._send(method=method, params=params)

    def take(self, line):
        message = json.loads(line)
        if "method" in message:
            self.events.append(message["params"])
        else:
            self.answers[message["id"]] = message

    def pump(self):
        """Move whatever can be moved without waiting."""

    def close(self):
        self.closed = True

    def _send(self, **members):
        if not self.closed:
            self.write(json.dumps({"jsonrpc": "2.0", **members}))


class SocketLink(Link):
    def __init__(self, path):
        super().__init__()
        self._unsent = bytearray()
        self._unread = b""
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        if self._socket.connect_ex(str(path)):
            self.close()

    def write(self, line):
        self._unsent += line.encode() + b"\n"

    def pump(self):
        try:
            with contextlib.suppress(BlockingIOError):
                while self._unsent:
                    del self._unsent[: self._socket.send(self._unsent)]
        except OSError:
            self._unsent.clear()
        try:
            with contextlib.suppress(BlockingIOError):
                while self.reading and not self.closed:
                    self._receive()
        except OSError:
            self.close()

    def close(self):
        super().close()
        self._socket.close()

    def _receive(self):
        if not (data := self._socket.recv(1 << 16)):
            self.close()
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            self.take(line)
