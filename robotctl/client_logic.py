"""The logic that `Robot` and `AsyncRobot` share, written once as coroutines.

The coroutines wait only through methods that a subclass of `RobotBase` overrides. `AsyncRobot` uses
asyncio in those methods. `Robot` blocks in them, so its coroutines finish without an event loop.
"""

import base64
import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakSet

from protocols import media, robot, session
from protocols.base_models import Params
from protocols.errors import Code, RpcError, UnreachableError
from protocols.health import Health
from protocols.method import AnyMethod, Method, P, R
from protocols.rpc_client_core import ignoring_unknown_method
from protocols.services import ROBOTD, Service
from protocols.state import State
from protocols.via_and_priority import Priority
from robotctl.address import Address, resolve
from robotctl.errors import RefusedError
from robotctl.own_stops import OwnStops

MOVE_REPEAT_S = 0.05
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

    def _lock(self, service: Service) -> AbstractAsyncContextManager[None]:
        """Held during a call, so that calls to one service run one at a time. A stop skips it."""
        return contextlib.nullcontext()

    def _shield(self, work: Awaitable[object]) -> Awaitable[object]:
        """Lets `work` finish even if the caller is cancelled."""
        return work

    async def _open(self, service: Service) -> C:
        with contextlib.ExitStack() as on_failure:
            connection = await self._dial(service)
            on_failure.callback(connection.close)
            for method, params in self._handshake:
                with ignoring_unknown_method():
                    await self._request(connection, method, params, None)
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


# Each public function below becomes a method of both `Robot` and `AsyncRobot`.


async def call(
    self: RobotBase[Any],
    method: Method[P, R],
    params: P | None = None,
    *,
    timeout_s: float | None = None,
) -> R:
    """Call any method of `robotctl.api`. A command that is not accepted raises RefusedError."""
    if not isinstance(method, Method) or not isinstance(params, Params | None):
        raise TypeError("give a method and its params from robotctl.api, not a name or a dict")
    try:
        result: R = await self._call(method, params, timeout_s)
    except RpcError as error:
        if method.name == robot.LOOK.name and error.code == Code.BUSY:
            raise RefusedError(Code.BUSY, error.message, error.cause) from None
        raise
    if isinstance(result, robot.CommandResult) and not result.accepted:
        raise RefusedError(Code.BUSY, result.reason or f"{method.name} was refused", result.cause)
    return result


async def move(
    self: RobotBase[Any], vx: float = 0, vy: float = 0, vyaw: float = 0, *, seconds: float
) -> None:
    """Walk for a time, in m/s and rad/s. The robot then stands still, even after an error.

    Raises RefusedError after a stop, halt, relax or shutdown, even one by this client.
    """
    twist = robot.Twist(vx=vx, vy=vy, vyaw=vyaw)
    deadline = _deadline_in(seconds)
    raise_if_stopped = self._own_stops.watch()
    try:
        while time.monotonic() < deadline:
            await self._public_call(robot.MOVE, twist)
            await self._sleep(min(MOVE_REPEAT_S, max(0.0, deadline - time.monotonic())))
            raise_if_stopped()
    finally:
        await self._shield(_stand_still(self))


async def stop(self: RobotBase[Any]) -> None:
    """Stop the robot, whoever is driving. This also ends the client's own `move`."""
    await self._public_call(robot.STOP)


async def enable(self: RobotBase[Any], on: bool = True) -> None:
    """Turn the torque on and start the policy. The robot takes a few seconds to stand."""
    await self._public_call(robot.ENABLE, robot.Enable(on=on))


async def look(self: RobotBase[Any], x: float, y: float, z: float) -> robot.Gaze:
    """Point the camera at a spot, in metres from the trunk: forward, left and up."""
    return await self._public_call(robot.LOOK, robot.Look(x=x, y=y, z=z))


async def do(self: RobotBase[Any], skill: str) -> None:
    """Start a skill. It keeps running after this returns."""
    await self._public_call(robot.DO, robot.Do(skill=skill))


async def sound(self: RobotBase[Any], tag: str = "chirp") -> None:
    if tag not in list(robot.SoundTag):
        raise ValueError(f"there is no sound {tag!r}: there are {', '.join(robot.SoundTag)}")
    await self._public_call(robot.SOUND, robot.Sound(tag=robot.SoundTag(tag)))


async def health(self: RobotBase[Any]) -> Health:
    return await self._public_call(robot.HEALTH)


async def frame(self: RobotBase[Any]) -> bytes:
    """What the camera sees now, as an upright JPEG."""
    return base64.b64decode((await self._public_call(media.GET_FRAME)).data)


async def state(self: RobotBase[Any]) -> State:
    return await wait_until(self, lambda _: True)


async def wait_until(
    self: RobotBase[Any], condition: Callable[[State], object], timeout_s: float = 30
) -> State:
    """The first state that meets the condition. Raises TimeoutError."""
    deadline = _deadline_in(timeout_s)
    async with contextlib.aclosing(self._every_state()) as states:
        while not condition(latest := await anext(states)):
            if time.monotonic() >= deadline:
                raise TimeoutError(f"gave up after {timeout_s:g} s, with policy {latest.policy!r}")
    return latest


async def _stand_still(client: RobotBase[Any]) -> None:
    # Send a zero twist, because `robot.stop` would also stop a driver who has taken over.
    if ROBOTD in client._connections:
        with contextlib.suppress(RpcError):
            await client._public_call(robot.MOVE, ZERO_TWIST)


def _asks_for_motion(method: AnyMethod, params: Params | None) -> bool:
    return method.starts_motion and params not in (ZERO_TWIST, robot.Enable(on=False))


def _deadline_in(seconds: float) -> float:
    if not seconds >= 0:  # This refuses NaN too.
        raise ValueError(f"a time must be zero or more seconds, not {seconds}")
    return time.monotonic() + seconds
