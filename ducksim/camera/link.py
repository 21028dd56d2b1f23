"""A blocking line to the world, for a backend's own thread."""

import socket

from protocols import rpc
from protocols.method import Method, P, R

_TIMEOUT_S = 4.0


class WorldLink:
    def __init__(self, path: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_TIMEOUT_S)
        try:
            self._socket.connect(path)
        except OSError as error:
            self._socket.close()
            raise OSError(error.errno, error.strerror, path) from None
        self._lines = self._socket.makefile("rb")

    def call(self, method: Method[P, R], params: P) -> R:
        self._socket.sendall(rpc.request_line(1, method.name, method.encode_params(params)))
        line = self._lines.readline()
        reply = rpc.parse_reply(line) if line else None
        if not isinstance(reply, rpc.Response):
            raise ConnectionError("the world has gone away")
        if reply.error:
            raise reply.error
        return method.decode_result(reply.result)

    def close(self) -> None:
        self._lines.close()
        self._socket.close()
