"""A BlockingStream over a WebSocket to mediad's `/agent`."""

import contextlib
import queue
import socket
import ssl
import threading
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect

from protocols.errors import RpcError
from protocols.rpc_client_core import Server
from robotctl import websocket


class BlockingWebSocketStream:
    """A thread reads every message, so that pings are answered while the caller is not reading."""

    def __init__(self, url: str, token: str | None, ca_file: Path | None, server: Server) -> None:
        options = websocket.connect_options(url, token, ca_file)
        if options["ssl"]:
            options["ssl"].sslsocket_class = _ThreadSafeSSLSocket
        explain = partial(websocket.explain, server=server, token=token)
        parts = urlsplit(url)
        try:
            address = (parts.hostname, parts.port or 0)
            sock = socket.create_connection(address, websocket.CONNECT_TIMEOUT_S)
            sock.settimeout(None)
            self._connection = connect(url, sock=sock, **options)
        except websocket.CONNECTION_ERRORS as error:
            raise explain(error) from None
        self._unread = queue.Queue[bytes | RpcError](websocket.MAX_UNREAD)
        self._closed = False
        _start_thread(partial(_read_all, self._connection, self._unread, explain))
        # Close the connection if this stream is garbage-collected while still open. A new thread
        # does the closing, because the collector may be running in a thread that `close` waits
        # for, which would deadlock.
        self._finalizer = weakref.finalize(self, _start_thread, self._connection.close)
        self._finalizer.atexit = False

    def send(self, line: bytes) -> None:
        with contextlib.suppress(ConnectionClosed):  # `receive` will report why it closed.
            self._connection.send(line.rstrip(b"\n"), text=True)

    def receive(self, timeout_s: float | None) -> bytes | None:
        if self._closed:
            raise ConnectionAbortedError("this end closed the connection")
        try:
            message = self._unread.get(timeout=timeout_s and min(timeout_s, threading.TIMEOUT_MAX))
        except queue.Empty:
            return None
        if isinstance(message, RpcError):
            self._unread.put(message)  # Later calls must raise it too.
            raise message
        return message

    def close(self) -> None:
        self._closed = True
        self._finalizer.detach()
        self._connection.close()


class _ThreadSafeSSLSocket(ssl.SSLSocket):
    """`websockets.sync` reads in one thread while it writes in another, which OpenSSL forbids.

    Without this lock, about one TLS connection in 150 hangs during the WebSocket handshake.
    """

    @property
    def _lock(self) -> threading.RLock:
        """Created on first use, because `ssl` never calls the `__init__` of an SSLSocket."""
        lock: threading.RLock = vars(self).setdefault("_lock", threading.RLock())
        return lock

    def settimeout(self, value: float | None) -> None:
        with self._lock:
            super().settimeout(value)

    def sendall(self, data: Any, flags: int = 0) -> None:
        with self._lock:
            super().sendall(data, flags)

    def recv(self, buflen: int = 1024, flags: int = 0) -> bytes:
        while True:
            with self._lock, contextlib.suppress(ssl.SSLWantReadError):
                timeout_s = self.gettimeout()
                self.setblocking(False)
                try:
                    return super().recv(buflen, flags)
                finally:
                    self.settimeout(timeout_s)
            socket.socket.recv(self, 1, socket.MSG_PEEK)  # Wait for data without the lock.


def _read_all(
    connection: ClientConnection,
    unread: queue.Queue[bytes | RpcError],
    explain: Callable[[Exception], RpcError],
) -> None:
    """Queues each message, and finally the error that ended the connection.

    When the queue is full, its oldest message is dropped.
    """
    message: bytes | RpcError = b""
    while isinstance(message, bytes):
        try:
            message = connection.recv(decode=False)
        except ConnectionClosed as error:
            message = explain(error)
        if unread.full():
            with contextlib.suppress(queue.Empty):  # The caller may have just emptied it.
                unread.get_nowait()
        unread.put(message)


def _start_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()
