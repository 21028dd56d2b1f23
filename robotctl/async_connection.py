"""One connection of an `AsyncRobot`: turns the callbacks of an AsyncioClient into awaitables."""

import asyncio
import contextlib
import weakref
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from ducklib.asyncio_client import AsyncioClient, Stream, UnixStream
from protocols import rpc
from protocols.client_session import Server, decode_event
from protocols.errors import RpcError
from protocols.method import E, Event, Method, P, R
from protocols.services import Service
from robotctl.address import Address, LocalAddress


@dataclass
class _OpenEndpoint:
    """An endpoint that is already connected, so that no call's timeout includes connecting."""

    stream: Stream
    server: Server

    async def connect(self) -> Stream:
        return self.stream

    def unreachable(self, what: str) -> RpcError:
        return self.server.unreachable(what)


class AsyncConnection:
    """For one task at a time. It does not reconnect: once it is lost, every call raises."""

    def __init__(
        self, stream: Stream, server: Server, wait_closed: Callable[[], Awaitable[object]]
    ) -> None:
        self.wait_closed = wait_closed
        self._server = server
        self._endpoint = _OpenEndpoint(stream, server)
        self._inbox = _Inbox()
        self._client = AsyncioClient(self._endpoint, (), self._inbox.on_event, self._inbox.on_lost)
        self._reply: asyncio.Future[Any] | None = None
        # A client that is dropped without being closed must not keep its connection for ever.
        weakref.finalize(self, _close_soon, asyncio.get_running_loop(), self._client)

    @property
    def is_lost(self) -> bool:
        return self._inbox.error is not None

    def close(self) -> None:
        self._inbox.on_lost(self._server.lost(OSError("this end closed the connection")))
        self._client.close()
        self._endpoint.stream.close()

    async def call(self, method: Method[P, R], params: P | None, timeout_s: float | None) -> R:
        if self._reply:  # The service may still be working on a call that was cancelled.
            await asyncio.shield(self._reply)
        self._check(method)
        self._reply = asyncio.get_running_loop().create_future()
        self._client.call(method, params, self._reply.set_result, timeout_s)
        outcome: R | RpcError = await asyncio.shield(self._reply)
        self._reply = None
        if isinstance(outcome, RpcError):
            raise outcome
        return outcome

    def notify(self, method: Method[P, R], params: P) -> None:
        self._check(method)
        self._client.notify_json(method.name, method.encode_params(params))

    async def subscribe(self, method: Method[P, R], params: P | None) -> None:
        self._inbox.keeps_events = True
        if method.silent:
            self._check(method)
            self._client.call_silent(method, params)
        else:
            await self.call(method, params, None)

    async def next_event(self, event: Event[E], timeout_s: float | None) -> E:
        """It reads only while the caller waits, so unread events cannot fill the memory."""
        try:
            async with asyncio.timeout(timeout_s):
                while (notification := await self._next_notification()).method != event.name:
                    pass
        except TimeoutError:
            raise self._server.silent(event, timeout_s) from None
        finally:
            self._client.reading.clear()
        return decode_event(event, notification.params)

    async def _next_notification(self) -> rpc.Request:
        if self._inbox.queue.empty():
            self._client.reading.set()
        notification = await self._inbox.queue.get()
        if isinstance(notification, RpcError):
            raise notification
        return notification

    def _check(self, method: Method[P, R]) -> None:
        self._server.check_allowed(method)
        if self._inbox.error:
            raise self._inbox.error


class _Inbox:
    """Queues a connection's events, and after them the error that ended it."""

    def __init__(self) -> None:
        self.queue = asyncio.Queue[rpc.Request | RpcError]()
        self.keeps_events = False
        self.error: RpcError | None = None

    def on_event(self, notification: rpc.Request) -> None:
        if self.keeps_events:
            self.queue.put_nowait(notification)

    def on_lost(self, error: RpcError) -> None:
        self.error = self.error or error
        self.queue.put_nowait(error)


async def dial(address: Address, service: Service) -> AsyncConnection:
    server = address.server(service)
    if not isinstance(address, LocalAddress):
        from robotctl.websocket.asyncio_stream import open_stream  # Slow to import.

        websocket = await open_stream(address.url, address.token, address.ca_file, server)
        return AsyncConnection(websocket, server, websocket.wait_closed)
    try:
        reader, writer = await asyncio.open_unix_connection(address.socket(service))
    except OSError as error:
        raise server.connect_failed(error) from None
    stream = UnixStream(lambda what: server.lost(OSError(f"it {what}")), reader, writer)
    # The socket closes on the event loop's next iteration.
    return AsyncConnection(stream, server, lambda: asyncio.sleep(0))


def _close_soon(loop: asyncio.AbstractEventLoop, client: AsyncioClient) -> None:
    with contextlib.suppress(RuntimeError):  # The loop has been closed.
        loop.call_soon_threadsafe(client.close)
