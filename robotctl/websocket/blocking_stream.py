"""A BlockingStream over a WebSocket to mediad's `/agent`."""

import contextlib
import socket
import threading
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect

from protocols.client_session import Server
from protocols.errors import RpcError
from robotctl import websocket


class BlockingWebSocketStream:
    """A thread reads every message, so that pings are answered while the caller is not reading."""

    def __init__(self, url: str, token: str | None, ca_file: Path | None, server: Server) -> None:
        options = websocket.connect_options(url, token, ca_file)
        explain = partial(websocket.explain, server=server, token=token)
        parts = urlsplit(url)
        try:
            address = (parts.hostname, parts.port or 0)
            sock = socket.create_connection(address, websocket.CONNECT_TIMEOUT_S)
            sock.settimeout(None)
            self._connection = connect(url, sock=sock, **options)
        except websocket.CONNECTION_ERRORS as error:
            raise explain(error) from None
        self._unread = deque[bytes | RpcError](maxlen=websocket.MAX_UNREAD)
        self._arrived = threading.Condition()
        self._closed = False
        _start_thread(partial(_read_all, self._connection, self._unread, self._arrived, explain))
        # A client that is dropped without being closed must not keep its connection for ever.
        # The garbage collector may run in the connection's own thread, which cannot close it.
        self._finalizer = weakref.finalize(self, _start_thread, self._connection.close)
        self._finalizer.atexit = False

    def send(self, line: bytes) -> None:
        with contextlib.suppress(ConnectionClosed):  # `receive` raises the reason.
            self._connection.send(line.rstrip(b"\n"), text=True)

    def receive(self, timeout_s: float | None) -> bytes | None:
        limit_s = timeout_s and min(timeout_s, threading.TIMEOUT_MAX)
        with self._arrived:
            if not self._arrived.wait_for(lambda: self._unread, limit_s):
                return None
            if self._closed:
                raise ConnectionAbortedError("this end closed the connection")
            if isinstance(oldest := self._unread[0], RpcError):
                raise oldest
            self._unread.popleft()
            return oldest

    def close(self) -> None:
        self._closed = True
        self._finalizer.detach()
        self._connection.close()


def _read_all(
    connection: ClientConnection,
    unread: deque[bytes | RpcError],
    arrived: threading.Condition,
    explain: Callable[[Exception], RpcError],
) -> None:
    """Appends each message to `unread`, and last the error that ended the connection."""
    message: bytes | RpcError = b""
    while isinstance(message, bytes):
        try:
            message = connection.recv(decode=False)
        except ConnectionClosed as error:
            message = explain(error)
        with arrived:
            unread.append(message)
            arrived.notify_all()


def _start_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()
