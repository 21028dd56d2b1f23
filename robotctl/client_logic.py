"""The connections of `Robot` and `AsyncRobot`, written once as coroutines. See also `verbs`.

The coroutines wait only through methods that a subclass of `RobotBase` overrides. `AsyncRobot` uses
asyncio in those methods. `Robot` blocks in them, so its coroutines finish without an event loop.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Generic, Protocol, TypeVar
from weakref import WeakSet

from protocols import robot, session
from protocols.base_models import Params
from protocols.errors import Code, RpcError, UnreachableError
from protocols.method import AnyMethod, E, Event, Method, P, R
from protocols.rpc_client_core import ignoring_unknown_method
from protocols.services import ROBOTD, Service
from protocols.state import State
from protocols.via_and_priority import Priority
from robotctl.address import Address, resolve
from robotctl.own_stops import OwnStops

STATE_TIMEOUT_S = 5.0
ZERO_TWIST = robot.Twist(vx=0.0, vy=0.0, vyaw=0.0)


class _Connection(Protocol):
    @property
    def is_lost(self) -> bool: ...

    def notify(self, method: Method[P, R], params: P) -> None: ...

    def close(self) -> None: ...


C = TypeVar("C", bound=_Connection)


class RobotBase(ABC, Generic[C]):
    """Keeps one connection for the calls to each service, and one for each subscription."""

    def __init__(
        self,
        address: Address | str | Path | None = None,
        *,
        duck: int | None = None,
        name: str | None = None,
        rank: Priority = Priority.LOCAL,
        token: str | None = None,
        ca_file: str | Path | None = None,
    ) -> None:
        self._address = resolve(address, duck, token, ca_file)
        hello = session.Hello(api_version=session.API_VERSION)
        self._handshake: list[tuple[AnyMethod, Params]] = [(session.HELLO, hello)]
        if name or rank is not Priority.LOCAL:
            peer = session.Peer(rank=rank, name=name or "a script")
            self._handshake.append((session.DECLARE, peer))
        self._connections: dict[Service, C] = {}
        self._subscriptions: WeakSet[C] = WeakSet()
        self._own_stops = OwnStops()
        self._driving = False
        self._closed = False

    @abstractmethod
    async def _dial(self, service: Service) -> C: ...

    @abstractmethod
    async def _request(
        self,
        connection: C,
        method: Method[P, R],
        params: P | None,
        timeout_s: float | None,
        before_send: Callable[[], None] = lambda: None,
    ) -> R: ...

    @abstractmethod
    async def _public_call(self, method: Method[P, R], params: P | None = None) -> R:
        """Delegate to `self.call`, so that `move`, `stop` and the rest use a subclass's `call`."""

    @abstractmethod
    async def _sleep(self, seconds: float) -> None: ...

    @abstractmethod
    def _every_state(self) -> AsyncGenerator[State, None]: ...

    @abstractmethod
    async def _next_event(self, connection: C, event: Event[E], timeout_s: float) -> E: ...

    @abstractmethod
    async def _subscribe(
        self, connection: C, method: Method[P, R], params: P | None
    ) -> R | None: ...

    def _lock(self, service: Service) -> AbstractAsyncContextManager[None]:
        """Held during a call, so that calls to one service run one at a time. A stop skips it."""
        return contextlib.nullcontext()

    def _shield(self, work: Awaitable[object]) -> Awaitable[object]:
        """Lets `work` finish even if the caller is cancelled."""
        return work

    async def _open(self, service: Service) -> C:
        timeout_s = session.hello_timeout_s(service)
        with contextlib.ExitStack() as on_failure:
            connection = await self._dial(service)
            on_failure.callback(connection.close)
            for method, params in self._handshake:
                with ignoring_unknown_method():
                    await self._request(connection, method, params, timeout_s)
            if self._closed:
                raise UnreachableError(Code.INTERNAL, "this client has been closed")
            on_failure.pop_all()
        return connection

    async def _open_subscription(self, method: AnyMethod) -> C:
        connection = await self._open(method.service or ROBOTD)
        self._subscriptions.add(connection)
        return connection

    async def _connection_to(self, service: Service) -> C:
        if connection := self._connections.get(service):
            return connection
        opened = await self._open(service)
        # Another task or thread may have connected meanwhile. robotd gives a lease to a
        # connection, so all of this client's calls must use the same one.
        connection = self._connections.setdefault(service, opened)
        if connection is not opened:
            opened.close()
        return connection

    async def _call(self, method: Method[P, R], params: P | None, timeout_s: float | None) -> R:
        if method.urgent:
            return await self._call_stop(method, params, timeout_s)
        before_send = self._own_stops.watch() if _asks_for_motion(method, params) else lambda: None
        async with self._lock(method.service or ROBOTD):
            return await self._send(method, params, timeout_s, before_send)

    async def _call_stop(
        self, method: Method[P, R], params: P | None, timeout_s: float | None
    ) -> R:
        with self._own_stops.sending(method.name):
            if ROBOTD in self._connections:
                # If robotd has restarted, this connection is dead. The stop then takes a new one.
                with contextlib.suppress(UnreachableError):
                    return await self._send(method, params, timeout_s)
            return await self._send(method, params, timeout_s)

    async def _send(
        self,
        method: Method[P, R],
        params: P | None,
        timeout_s: float | None,
        before_send: Callable[[], None] = lambda: None,
    ) -> R:
        service = method.service or ROBOTD
        connection = await self._connection_to(service)
        if isinstance(params, robot.Twist):
            self._driving = any((params.vx, params.vy, params.vyaw))
        try:
            return await self._request(connection, method, params, timeout_s, before_send)
        finally:
            if connection.is_lost:  # The next call connects again.
                connection.close()
                if self._connections.get(service) is connection:
                    self._connections.pop(service, None)

    def _close_connections(self) -> list[C]:
        """Returns the connections that it closed."""
        self._closed = True
        if self._driving and (robotd := self._connections.get(ROBOTD)):
            with contextlib.suppress(RpcError):
                robotd.notify(robot.MOVE, ZERO_TWIST)
        connections = [*self._connections.values(), *self._subscriptions]
        self._connections.clear()
        self._subscriptions.clear()
        for connection in connections:
            connection.close()
        return connections


def _asks_for_motion(method: AnyMethod, params: Params | None) -> bool:
    return method.starts_motion and params not in (ZERO_TWIST, robot.Enable(on=False))
