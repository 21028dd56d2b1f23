"""Carries one outside peer's JSON-RPC to the services that own the methods."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from protocols import rpc, session, table
from protocols.errors import Code, RpcError
from protocols.line_splitter import TooLong
from protocols.method import AnyMethod, Lane, Via
from protocols.services import ROBOTD, Layout, Service
from transports.rpc.call_queue import Job, Relay, ServiceRelay

COMPLAINT_INTERVAL_S = 1.0

Handler = Callable[[Any], Awaitable[object]]
"""Takes a method's checked params, and returns its result or raises RpcError."""

log = logging.getLogger(__name__)


class Gateway:
    """Made when a peer arrives, inside a running event loop, and closed when it goes.

    `send` gets each line for the peer, newline included, and must not block. Events are dropped
    while `congested()`; answers never are. `check` raises RpcError to refuse a method that the
    transport could carry but this peer may not call. `handlers` are the methods that the
    transport answers itself.

    Calls to one lane of one service take effect and are answered in order. Other calls do not
    wait for them, so a dead or frozen service delays only its own.
    """

    def __init__(
        self,
        layout: Layout,
        via: Via,
        peer: session.Peer,
        send: Callable[[bytes], None],
        *,
        check: Callable[[AnyMethod], None] = lambda _: None,
        handlers: Mapping[AnyMethod, Handler] | None = None,
        congested: Callable[[], bool] = lambda: False,
    ) -> None:
        self._layout, self._via, self._peer = layout, via, peer
        self._send, self._check, self._congested = send, check, congested
        self._own = _OwnRelay(self, handlers or {})
        self._relays: dict[tuple[Service, Lane], Relay] = {}
        self._complained_at = -math.inf
        self._closed = False

    def feed(self, line: bytes | TooLong) -> None:
        """Take one line from the peer. Returns at once."""
        self.submit(rpc.parse_request(line))

    def submit(self, request: rpc.Request | rpc.Malformed) -> None:
        """The same, for a line that the transport has parsed."""
        if self._closed:
            return
        if isinstance(request, rpc.Malformed):
            self.write(rpc.error_line(request.id, request.error))
            return
        try:
            self._route(request)
        except RpcError as error:
            self.refuse(request.id, error)

    def close(self) -> None:
        """Send the peer nothing more, and hang up on every service."""
        self._closed = True
        for relay in (self._own, *self._relays.values()):
            relay.close()

    def write(self, line: bytes) -> None:
        if not self._closed:
            self._send(line)

    def write_event(self, line: bytes) -> None:
        if not self._closed and not self._congested():
            self._send(line)

    def refuse(self, request_id: rpc.Id | None, error: RpcError) -> None:
        """Answer with an error. A notification's has a null id, at most once a second."""
        if request_id is None:
            if time.monotonic() - self._complained_at < COMPLAINT_INTERVAL_S:
                return
            self._complained_at = time.monotonic()
        self.write(rpc.error_line(request_id, error))

    def _route(self, request: rpc.Request) -> None:
        method = self._find(request.method)
        if request.id is None and not method.notifiable:
            raise RpcError(Code.INVALID_REQUEST, f"{method.name} needs an id")
        if method is session.HELLO:
            welcome = session.welcome(method.decode_params(request.params))
            self.write(rpc.result_line(request.id, method.encode_result(welcome)))
            return
        self._check(method)
        self._relay_for(method).enqueue(Job(request, method, time.monotonic()))

    def _find(self, name: str) -> AnyMethod:
        method = self._own.methods.get(name) or table.METHODS.get(name)
        if method is None:
            raise RpcError(Code.METHOD_NOT_FOUND, f"unknown method {name[:80]!r}")
        if not method.via & self._via:
            if self._via is Via.BLE:
                raise RpcError(Code.PERMISSION_DENIED, f"{name} is not available over Bluetooth")
            raise RpcError(Code.METHOD_NOT_FOUND, f"{name} is not available over the network")
        return method

    def _relay_for(self, method: AnyMethod) -> Relay:
        service = method.service
        if service is None or method.name in self._own.methods:
            return self._own
        # robotd's leases belong to a connection, so a peer must not compete with itself on two.
        key = (service, Lane.PROMPT if service == ROBOTD else method.lane)
        if key not in self._relays:
            self._relays[key] = ServiceRelay(self, service, self._layout, self._peer)
        return self._relays[key]


class _OwnRelay(Relay):
    """The methods that the transport answers itself."""

    def __init__(self, gateway: Gateway, handlers: Mapping[AnyMethod, Handler]) -> None:
        super().__init__(gateway, "this transport")
        self.methods = {method.name: method for method in handlers}
        self._handlers = handlers

    async def carry(self, job: Job) -> None:
        method = job.method
        params = method.decode_params(job.request.params)
        try:
            async with asyncio.timeout(method.timeout_s):
                result = method.encode_result(await self._handlers[method](params))
        except RpcError:
            raise
        except TimeoutError:
            message = f"{method.name} took longer than {method.timeout_s:g} s"
            raise RpcError(Code.INTERNAL, message) from None
        except Exception:
            log.exception("%s failed", method.name)
            raise RpcError(Code.INTERNAL, f"{method.name} failed: see the robot's log") from None
        if job.request.id is not None and not method.silent:
            self.outlet.write(rpc.result_line(job.request.id, result))
