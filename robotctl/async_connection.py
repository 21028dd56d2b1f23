"""One connection of an `AsyncRobot`: turns the callbacks of an AsyncioClient into awaitables."""

import asyncio
import contextlib
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

from ducklib.asyncio_client import AsyncioClient, Stream, UnixStream
from protocols import rpc
from protocols.errors import RpcError
from protocols.method import E, Event, Method, P, R
from protocols.rpc_client_core import Server, decode_event
from protocols.services import Service
from robotctl.address import Address
from robotctl.remote_address import RemoteAddress
from robotctl.ssh.address import SshAddress


class _OpenEndpoint:
    """Gives an AsyncioClient a stream that is already open, and queues what the client reports.

    Opening the stream first keeps the time to connect out of the first call's timeout.
    """

    def __init__(self, stream: Stream, server: Server) -> None:
        self.stream = stream
        self.unreachable = server.unreachable
        self.subscribed = False
        self.inbox = asyncio.Queue[rpc.Request | RpcError]()
        """The events of a subscription, followed by the error that ended the connection."""
        self.error: RpcError | None = None

    async def connect(self) -> Stream:
        return self.stream

    def on_event(self, notification: rpc.Request) -> None:
        if self.subscribed:
            self.inbox.put_nowait(notification)

    def on_lost(self, error: RpcError) -> None:
        self.error = self.error or error
        self.inbox.put_nowait(error)


class AsyncConnection:
    """One connection. It does not reconnect: once it is lost, every call raises."""

    def __init__(
        self, stream: Stream, server: Server, wait_closed: Callable[[], Awaitable[object]]
    ) -> None:
        self.wait_closed = wait_closed
        self._server = server
        endpoint = _OpenEndpoint(stream, server)
        self._endpoint = endpoint
        self._client = AsyncioClient(endpoint, (), endpoint.on_event, endpoint.on_lost)
        self._reply: asyncio.Future[Any] | None = None
        # Close the connection if this object is garbage-collected without a call to `close`.
        weakref.finalize(self, _close_soon, asyncio.get_running_loop(), self._client)

    @property
    def is_lost(self) -> bool:
        return self._endpoint.error is not None

    def close(self) -> None:
        self._endpoint.on_lost(self._server.lost(OSError("this end closed the connection")))
        self._client.close()
        self._endpoint.stream.close()

    async def call(
        self,
        method: Method[P, R],
        params: P | None,
        timeout_s: float | None,
        before_send: Callable[[], None] = lambda: None,
    ) -> R:
        """`before_send` may raise to cancel the call."""
        # If the previous call was cancelled, the service may still be working on it. Wait for it.
        if self._reply and not method.urgent:
            await asyncio.shield(self._reply)
        self._check(method)
        before_send()
        self._reply = asyncio.get_running_loop().create_future()
        self._client.call(method, params, self._reply.set_result, timeout_s)
        outcome: R | RpcError = await asyncio.shield(self._reply)
        if isinstance(outcome, RpcError):
            raise outcome
        return outcome

    def notify(self, method: Method[P, R], params: P) -> None:
        self._check(method)
        self._client.notify_json(method.name, method.encode_params(params))

    async def subscribe(self, method: Method[P, R], params: P | None) -> R | None:
        """Returns None for a `silent` method."""
        self._endpoint.subscribed = True
        if not method.silent:
            return await self.call(method, params, None)
        self._check(method)
        self._client.call_silent(method, params)
        return None

    async def next_event(self, event: Event[E], timeout_s: float | None) -> E:
        """Wait for the subscription's next event.

        Reading from the stream pauses when this returns, so that events do not fill the inbox.
        """
        try:
            async with asyncio.timeout(timeout_s):
                while True:
                    if self._endpoint.inbox.empty():
                        self._client.reading.set()
                    message = await self._endpoint.inbox.get()
                    if isinstance(message, RpcError):
                        raise message
                    if message.method == event.name:
                        return decode_event(event, message.params)
        except TimeoutError:
            raise self._server.silent(event, timeout_s) from None
        finally:
            self._client.reading.clear()

    def _check(self, method: Method[P, R]) -> None:
        self._server.check_allowed(method)
        if self._endpoint.error:
            raise self._endpoint.error


async def dial(address: Address, service: Service) -> AsyncConnection:
    if isinstance(address, SshAddress):
        connected, server = await asyncio.to_thread(address.open_socket, service)
        return _over_unix_stream(server, *await asyncio.open_unix_connection(sock=connected))
    server = address.server(service)
    if isinstance(address, RemoteAddress):
        from robotctl.websocket.asyncio_stream import open_stream  # Slow to import.

        websocket = await open_stream(address.url, address.token, address.ca_file, server)
        return AsyncConnection(websocket, server, websocket.wait_closed)
    try:
        reader, writer = await asyncio.open_unix_connection(address.socket(service))
    except OSError as error:
        raise server.connect_failed(error) from None
    return _over_unix_stream(server, reader, writer)


def _over_unix_stream(
    server: Server, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> AsyncConnection:
    stream = UnixStream(lambda what: server.lost(OSError(f"it {what}")), reader, writer)
    # A closed socket is released on the event loop's next iteration, so `sleep(0)` waits for that.
    return AsyncConnection(stream, server, lambda: asyncio.sleep(0))


def _close_soon(loop: asyncio.AbstractEventLoop, client: AsyncioClient) -> None:
    with contextlib.suppress(RuntimeError):  # The loop has been closed.
        loop.call_soon_threadsafe(client.close)
