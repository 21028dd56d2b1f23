"""The client side of a service's socket, for code that runs in an event loop."""

import asyncio
import itertools
from collections.abc import Callable
from pathlib import Path

from protocols import rpc, session
from protocols.errors import Code, RpcError, UnreachableError
from protocols.line_splitter import LineSplitter
from protocols.method import Method, P, R
from protocols.rpc import MAX_REPLY_BYTES

MAX_UNSENT_BYTES = 64 * 1024


class Link:
    """One connection, made on first use and again after it is lost. Every call has a deadline.

    `peer` is declared first on each connection. `on_event` gets the service's notifications, and
    `on_lost` the reason whenever an open connection ends.
    """

    def __init__(
        self,
        path: Path,
        *,
        peer: session.Peer | None = None,
        on_event: Callable[[rpc.Request], None] = lambda _: None,
        on_lost: Callable[[RpcError], None] = lambda _: None,
    ) -> None:
        self._path, self._peer = path, peer
        self._on_event, self._on_lost = on_event, on_lost
        self._ids = itertools.count(1)
        self._pending: dict[rpc.Id | None, asyncio.Future[rpc.Response]] = {}
        self._opening = asyncio.Lock()
        self._writer: asyncio.StreamWriter | None = None
        self._reading: asyncio.Task[None] | None = None

    async def call(self, method: Method[P, R], params: P, timeout_s: float | None = None) -> R:
        """Raises RpcError, which is an UnreachableError if no answer came."""
        encoded = method.encode_params(params)
        result = await self.call_json(method.name, encoded, timeout_s or method.timeout_s)
        return method.decode_result(result)

    async def call_json(self, name: str, params: bytes, timeout_s: float) -> object:
        """The same, with params and result unchecked: for a gateway."""
        try:
            async with asyncio.timeout(timeout_s):
                await self._open()
                return await self._exchange(name, params)
        except TimeoutError:
            # A connection is served in order, so later calls would only queue behind this one.
            error = self._unreachable(f"did not answer {name} within {timeout_s:g} s")
            self._drop(error)
            raise error from None

    async def notify(self, method: Method[P, R], params: P) -> None:
        await self.send_json(None, method.name, method.encode_params(params))

    async def send_json(self, request_id: rpc.Id | None, name: str, params: bytes) -> None:
        """Send a line and wait for no answer."""
        try:
            async with asyncio.timeout(session.DECLARE.timeout_s):
                await self._open()
        except TimeoutError:
            raise self._unreachable("is not answering") from None
        self._write(rpc.request_line(request_id, name, params))

    def close(self) -> None:
        self._drop(self._unreachable("was disconnected"), report=False)

    async def _open(self) -> None:
        async with self._opening:
            if self._writer is not None:
                return
            try:
                reader, self._writer = await asyncio.open_unix_connection(self._path)
            except OSError as error:
                raise self._unreachable(f"is not reachable: {error.strerror or error}") from None
            self._reading = asyncio.create_task(self._read(reader))
            if self._peer is None:
                return
            try:
                declare = session.DECLARE
                await self._exchange(declare.name, declare.encode_params(self._peer))
            except BaseException:
                self.close()  # Undeclared, the connection would speak with the gateway's own rank.
                raise

    async def _exchange(self, name: str, params: bytes) -> object:
        request_id = next(self._ids)
        self._write(rpc.request_line(request_id, name, params))
        answered = self._pending[request_id] = asyncio.get_running_loop().create_future()
        try:
            response = await answered
        finally:
            del self._pending[request_id]
        if response.error:
            raise response.error
        return response.result

    def _write(self, line: bytes) -> None:
        if (
            self._writer is None
            or self._writer.transport.get_write_buffer_size() > MAX_UNSENT_BYTES
        ):
            error = self._unreachable("is not reading")
            self._drop(error)
            raise error
        self._writer.write(line)

    async def _read(self, reader: asyncio.StreamReader) -> None:
        splitter = LineSplitter(MAX_REPLY_BYTES)
        ending: RpcError = self._unreachable("closed the connection")
        try:
            while data := await reader.read(64 * 1024):
                for line in splitter.feed(data):
                    self._hear(rpc.parse_reply(line))
                    await asyncio.sleep(0)  # A subscription's caller hears before its events do.
        except RpcError as error:
            ending = error
        except OSError:
            pass
        self._drop(ending)

    def _hear(self, message: rpc.Request | rpc.Response) -> None:
        if isinstance(message, rpc.Request):
            self._on_event(message)
        elif (answered := self._pending.get(message.id)) and not answered.done():
            answered.set_result(message)
        elif message.id is None and message.error:
            raise message.error  # The service refused the connection, or could not read a line.

    def _drop(self, reason: RpcError, *, report: bool = True) -> None:
        if self._writer is None or self._reading is None:
            return
        self._writer.close()
        self._reading.cancel()
        self._writer = self._reading = None
        for answered in self._pending.values():
            if not answered.done():
                answered.set_result(rpc.Response(None, error=reason))
        if report:
            self._on_lost(reason)

    def _unreachable(self, what: str) -> UnreachableError:
        return UnreachableError(Code.INTERNAL, f"{self._path.name} {what}")
