"""An asyncio Stream over a WebSocket to mediad's `/agent`."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from protocols.errors import RpcError
from protocols.rpc_client_core import Server
from robotctl import websocket


class AsyncioWebSocketStream:
    """A task reads every message, so that pings are answered while the caller is not reading."""

    def __init__(
        self, connection: ClientConnection, explain: Callable[[Exception], RpcError]
    ) -> None:
        self._connection = connection
        self._explain = explain
        self._unread = asyncio.Queue[bytes | RpcError](websocket.MAX_UNREAD)
        self._unsent = asyncio.Queue[bytes | None]()
        self._tasks = [asyncio.create_task(work) for work in (self._read_all(), self._write_all())]

    def send(self, line: bytes) -> None:
        self._unsent.put_nowait(line.rstrip(b"\n"))

    async def receive(self) -> list[bytes]:
        if isinstance(message := await self._unread.get(), RpcError):
            raise message
        return [message]

    def close(self) -> None:
        """The messages that are already queued are sent first."""
        self._unsent.put_nowait(None)

    async def wait_closed(self) -> None:
        await asyncio.wait(self._tasks, timeout=websocket.CLOSE_TIMEOUT_S)

    async def _read_all(self) -> None:
        message: bytes | RpcError = b""
        while isinstance(message, bytes):
            try:
                message = await self._connection.recv(decode=False)
            except ConnectionClosed as error:
                message = self._explain(error)
            if self._unread.full():
                self._unread.get_nowait()
            self._unread.put_nowait(message)

    async def _write_all(self) -> None:
        try:
            with contextlib.suppress(ConnectionClosed):  # `receive` raises the reason.
                while message := await self._unsent.get():
                    await self._connection.send(message, text=True)
        finally:
            await self._connection.close()


async def open_stream(
    url: str, token: str | None, ca_file: Path | None, server: Server
) -> AsyncioWebSocketStream:
    options = websocket.connect_options(url, token, ca_file)
    explain = partial(websocket.explain, server=server, token=token)
    parts = urlsplit(url)
    try:
        sock = await _connect_tcp(parts.hostname, parts.port)
        return AsyncioWebSocketStream(await connect(url, sock=sock, **options), explain)
    except websocket.CONNECTION_ERRORS as error:
        raise explain(error) from None


async def _connect_tcp(host: str | None, port: int | None) -> socket.socket:
    """Tries each address of the host, as `socket.create_connection` does, without blocking."""
    loop = asyncio.get_running_loop()
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:  # `host` is not an IP address, so asyncio looks it up in a thread.
        found = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    errors: list[OSError] = []
    for family, kind, protocol, _, address in found:
        try:
            with contextlib.ExitStack() as on_failure:
                sock = on_failure.enter_context(socket.socket(family, kind, protocol))
                sock.setblocking(False)
                async with asyncio.timeout(websocket.CONNECT_TIMEOUT_S):
                    await loop.sock_connect(sock, address)
                on_failure.pop_all()
                return sock
        except OSError as error:
            errors.append(error)
    raise errors[-1]
