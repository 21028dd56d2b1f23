"""`AsyncRobot`, the asyncio client. Its logic is in `client_logic` and `verbs`."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, Self

from protocols.method import E, Event, Method, P, R
from protocols.services import Service
from protocols.state import STATE, SUBSCRIBE, State, Subscribe
from robotctl import client_logic
from robotctl.async_connection import AsyncConnection, dial
from robotctl.verbs import commands, posture, sensing, sounds, walking


class AsyncRobot(client_logic.RobotBase[AsyncConnection]):
    """`Robot` for asyncio. Tasks may share it, and cancelling a `move` or a goal stops it."""

    call = commands.call
    stop = commands.stop
    halt = commands.halt
    resume = commands.resume
    enable = commands.enable
    look = commands.look
    default_speeds = walking.default_speeds
    move = walking.move
    walk_to = walking.walk_to
    turn = walking.turn
    approach_ball = walking.approach_ball
    head = posture.head
    do = posture.do
    sit = posture.sit
    stand = posture.stand
    sound = sounds.sound
    play = sounds.play
    health = sensing.health
    frame = sensing.frame
    ball = sensing.ball
    depth = sensing.depth
    state = sensing.state
    wait_until = sensing.wait_until

    _loop: asyncio.AbstractEventLoop | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Disconnect. This stops the robot only if this client is driving it."""
        self._use_running_loop()
        for connection in self._close_connections():
            await connection.wait_closed()

    async def events(
        self,
        method: Method[P, Any],
        event: Event[E],
        params: P | None = None,
        *,
        timeout_s: float | None = None,
    ) -> AsyncGenerator[E, None]:
        """Yield events from a new connection. Raises if none arrives for `timeout_s` seconds."""
        self._use_running_loop()
        with contextlib.closing(await self._open_subscription(method)) as connection:
            await connection.subscribe(method, params)
            while True:
                yield await connection.next_event(event, timeout_s)

    def states(self, hz: int = 10) -> AsyncGenerator[State, None]:
        return self.events(
            SUBSCRIBE, STATE, Subscribe(hz=hz), timeout_s=client_logic.STATE_TIMEOUT_S
        )

    async def _connection_to(self, service: Service) -> AsyncConnection:
        self._use_running_loop()
        return await super()._connection_to(service)

    async def _dial(self, service: Service) -> AsyncConnection:
        return await dial(self._address, service)

    async def _request(
        self,
        connection: AsyncConnection,
        method: Method[P, R],
        params: P | None,
        timeout_s: float | None,
        before_send: Callable[[], None] = lambda: None,
    ) -> R:
        return await connection.call(method, params, timeout_s, before_send)

    async def _subscribe(
        self, connection: AsyncConnection, method: Method[P, R], params: P | None
    ) -> R | None:
        return await connection.subscribe(method, params)

    async def _next_event(
        self, connection: AsyncConnection, event: Event[E], timeout_s: float
    ) -> E:
        return await connection.next_event(event, timeout_s)

    async def _public_call(self, method: Method[P, R], params: P | None = None) -> R:
        return await self.call(method, params)

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def _every_state(self) -> AsyncGenerator[State, None]:
        return self.states(hz=0)

    def _lock(self, service: Service) -> asyncio.Lock:
        self._use_running_loop()
        return self._locks[service]

    def _shield(self, work: Awaitable[object]) -> Awaitable[object]:
        return asyncio.shield(work)

    def _use_running_loop(self) -> None:
        """Discard the locks and connections if they belong to an earlier event loop.

        A script may use one client in several `asyncio.run` calls, and each call has a new loop.
        """
        if self._loop is not asyncio.get_running_loop():
            self._loop = asyncio.get_running_loop()
            self._locks = defaultdict[Service, asyncio.Lock](asyncio.Lock)
            self._connections.clear()
            self._subscriptions.clear()
