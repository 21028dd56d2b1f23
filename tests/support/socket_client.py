"""A minimal JSON-RPC client for a service's unix socket. It shares no code with the product."""

import itertools
import json
import socket


class CallError(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code = error["code"]
        self.message = error["message"]


class SocketClient:
    def __init__(self, path, timeout_s=30):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(timeout_s)
        try:
            self.sock.connect(str(path))
        except OSError:
            self.sock.close()
            raise
        self.file = self.sock.makefile("rb")
        self.events = []
        self._ids = itertools.count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.file.close()
        self.sock.close()

    def send(self, **members):
        self.sock.sendall(json.dumps({"jsonrpc": "2.0", **members}).encode() + b"\n")

    def read(self):
        line = self.file.readline()
        if not line:
            raise ConnectionResetError("the service closed the connection")
        return json.loads(line)

    def notify(self, method, /, **params):
        self.send(method=method, params=params)

    def call(self, method, /, **params):
        self.send(id=next(self._ids), method=method, params=params)
        while "method" in (message := self.read()):
            self.events.append(message)
        if "error" in message:
            raise CallError(message["error"])
        return message["result"]

    def event(self, method):
        """The params of the next notification of this kind."""
        while True:
            message = self.events.pop(0) if self.events else self.read()
            if message.get("method") == method:
                return message["params"]


def ask(path, method, /, **params):
    """One call on a connection of its own. None if the service is not answering."""
    try:
        with SocketClient(path) as client:
            return client.call(method, **params)
    except (OSError, CallError):
        return None
