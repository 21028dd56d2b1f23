"""Asks robotd one question at a time, and never waits long: it may be dead or frozen."""

import socket
from pathlib import Path

from protocols import rpc
from protocols.errors import Code, RpcError
from protocols.method import Method, R
from protocols.models import NoParams
from protocols.services import ROBOTD

TIMEOUT_S = 2.0


class RobotSocket:
    def __init__(self, path: Path) -> None:
        self._path = path

    def ask(self, method: Method[NoParams, R]) -> R | None:
        try:
            with socket.socket(socket.AF_UNIX) as sock, sock.makefile("rb") as replies:
                sock.settimeout(TIMEOUT_S)
                sock.connect(str(self._path))
                sock.sendall(rpc.request_line(1, method.name, b"{}"))
                line = replies.readline(ROBOTD.max_line_bytes)
        except OSError:
            return None
        if not line:
            return None
        reply = rpc.parse_reply(line)
        if not isinstance(reply, rpc.Response):
            raise RpcError(Code.INTERNAL, f"robotd sent no answer to {method.name}")
        if reply.error is None:
            return method.decode_result(reply.result)
        if reply.error.code in (Code.INTERNAL, Code.BUSY):  # Its control worker is down, say.
            return None
        raise reply.error
