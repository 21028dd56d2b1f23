"""One ordered, bounded queue of a gateway's calls, and the connection that it drains into."""

import asyncio
import json
import math
import time
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass
from typing import Protocol

from protocols import rpc, session
from protocols.errors import Code, RpcError, UnreachableError
from protocols.method import AnyMethod, Lane
from protocols.services import Layout, Service
from transports.unix.link import Link

MAX_WAITING = 32
STALE_S = 0.5
"""How long a setpoint may wait here. The service would take a later one for fresh input."""
PARTING_S = 1.0
"""How long the last lines of a peer that has gone may take to arrive: one may be a halt."""

_GRACE_S = 1.0  # The service keeps each deadline too, and its message says more.
_ENVELOPE_BYTES = 256
_HELLO = session.Hello(api_version=session.API_VERSION)


@dataclass(frozen=True)
class Job:
    request: rpc.Request
    method: AnyMethod
    at: float

    def replaces(self, older: "Job") -> bool:
        unanswered = self.request.id is None and older.request.id is None
        return unanswered and self.method is older.method and self.method.latest_wins


class Outlet(Protocol):
    """The way back to the peer."""

    def write(self, line: bytes) -> None: ...
    def write_event(self, line: bytes) -> None: ...
    def refuse(self, request_id: rpc.Id | None, error: RpcError) -> None: ...


class Relay(ABC):
    """Carries one job at a time, in order."""

    def __init__(self, outlet: Outlet, name: str) -> None:
        self.outlet, self.name = outlet, name
        self._waiting = deque[Job]()
        self._draining: asyncio.Task[None] | None = None

    @abstractmethod
    async def carry(self, job: Job) -> None:
        """Send the peer the result, or raise RpcError."""

    def hang_up(self) -> None:
        """Release what `carry` opened."""

    def enqueue(self, job: Job) -> None:
        self._waiting = deque(older for older in self._waiting if not job.replaces(older))
        if len(self._waiting) >= MAX_WAITING:
            message = f"{MAX_WAITING} calls already wait for {self.name}: read their answers first"
            raise RpcError(Code.BUSY, message)
        self._waiting.append(job)
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())

    def close(self) -> None:
        if self._draining is None or self._draining.done():
            self.hang_up()
        else:
            self._draining.add_done_callback(lambda _: self.hang_up())
            asyncio.get_running_loop().call_later(PARTING_S, self._draining.cancel)

    async def _drain(self) -> None:
        while self._waiting:
            job = self._waiting.popleft()
            try:
                await self.carry(job)
            except UnreachableError as error:
                # Else each of those behind it would wait out a deadline of its own.
                failed, self._waiting = (job, *self._waiting), deque()
                for each in failed:
                    self.outlet.refuse(each.request.id, error)
            except RpcError as error:
                self.outlet.refuse(job.request.id, error)


class ServiceRelay(Relay):
    """A peer's connection to one service."""

    def __init__(
        self, outlet: Outlet, service: Service, layout: Layout, peer: session.Peer
    ) -> None:
        super().__init__(outlet, service.name)
        self._service = service
        path = layout.socket(service)
        self._link = Link(path, peer=peer, on_event=self._pass_on, on_lost=self._report_loss)
        self._connected = False
        self._streams: set[str] = set()
        self._silent: dict[str, asyncio.Task[None]] = {}

    async def carry(self, job: Job) -> None:
        params = self._encode(job)
        try:
            # A long call's own deadline is far too late to notice a frozen service.
            if not self._connected or job.method.lane is not Lane.PROMPT:
                await self._link.call(session.HELLO, _HELLO)
                self._connected = True
            await self._forward(job, params)
        except UnreachableError as error:
            raise self._unavailable(error) from None

    def hang_up(self) -> None:
        for listening in self._silent.values():
            listening.cancel()
        self._link.close()

    async def _forward(self, job: Job, params: bytes) -> None:
        method, request_id = job.method, job.request.id
        if method.latest_wins and time.monotonic() - job.at > STALE_S:
            raise RpcError(Code.INTERNAL, f"{method.name} waited too long for {self.name}")
        if request_id is None:
            await self._link.send_json(None, method.name, params)
        elif method.silent:
            if earlier := self._silent.get(method.name):
                earlier.cancel()
            self._silent[method.name] = asyncio.create_task(self._await_failure(job, params))
        else:
            result = await self._link.call_json(method.name, params, method.timeout_s + _GRACE_S)
            self.outlet.write(rpc.result_line(request_id, _dump(result)))
            if method.streams:
                self._streams.add(method.streams.name)

    async def _await_failure(self, job: Job, params: bytes) -> None:
        """The only answer that a silent subscription ever gets is the error that ends it."""
        try:
            await self._link.call_json(job.method.name, params, math.inf)
        except UnreachableError as error:
            self.outlet.refuse(job.request.id, self._unavailable(error))
        except RpcError as error:
            self.outlet.refuse(job.request.id, error)

    def _encode(self, job: Job) -> bytes:
        """Refuses here what the service could only answer without an id."""
        name, limit = job.method.name, self._service.max_line_bytes
        try:
            params = _dump(job.request.params)
        except ValueError:
            raise RpcError(Code.INVALID_PARAMS, f"{name}: numbers must be finite") from None
        if len(params) + _ENVELOPE_BYTES > limit:
            raise RpcError(Code.INVALID_REQUEST, f"{self.name} takes lines of up to {limit} bytes")
        return params

    def _pass_on(self, event: rpc.Request) -> None:
        self.outlet.write_event(rpc.request_line(None, event.method, _dump(event.params)))

    def _report_loss(self, reason: RpcError) -> None:
        self._connected = False
        if self._streams:
            ended = " and ".join(sorted(self._streams))
            message = f"{self._unavailable(reason).message}; subscribe again for {ended}"
            self.outlet.write(rpc.error_line(None, RpcError(Code.INTERNAL, message)))
            self._streams.clear()

    def _unavailable(self, error: RpcError) -> UnreachableError:
        return UnreachableError(Code.INTERNAL, f"{self.name} is unavailable: {error.message}")


def _dump(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()
