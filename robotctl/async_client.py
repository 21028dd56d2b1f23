"""The asyncio client. It waits in threads, so that both clients share one implementation."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any, Self, TypeVar

from protocols import robot
from protocols.callers import Priority
from protocols.health import Health
from protocols.method import E, Event, Method, P, R
from protocols.services import MEDIAD, ROBOTD, Service
from protocols.state import STATE, SUBSCRIBE, State, Subscribe
from robotctl.address import Address
from robotctl.client import REPEAT_S, STATE_TIMEOUT_S, Countdown, Robot, check_call

T = TypeVar("T")


class AsyncRobot:
    """`Robot` for asyncio. Tasks may share it, and cancelling a `move` stops the walk."""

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
        self._robot = Robot(address, duck=duck, name=name, rank=rank, token=token, ca_file=ca_file)
        # One thread for each service keeps its calls in order, and a slow service from the rest.
        self._threads: dict[Service, ThreadPoolExecutor] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Hang up, stopping the robot if this client is driving it, and only then."""
        while self._threads:
            self._threads.popitem()[1].shutdown(wait=False)
        # A WebSocket takes a round trip to close.
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, self._robot.close))

    async def call(
        self, method: Method[P, R], params: P | None = None, *, timeout_s: float | None = None
    ) -> R:
        """Any method of `robotctl.api`. An intent that is not accepted raises RefusedError."""
        check_call(method, params)
        work = partial(self._robot.call, method, params, timeout_s=timeout_s)
        return await self._run(work, method.service or ROBOTD)

    async def events(
        self,
        method: Method[P, Any],
        event: Event[E],
        params: P | None = None,
        *,
        timeout_s: float | None = None,
    ) -> AsyncGenerator[E, None]:
        """Subscribe, on a connection of its own. With `timeout_s`, a longer silence is an error."""
        loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1)
        with contextlib.ExitStack() as at_end:
            at_end.callback(thread.shutdown, wait=False)
            connection = await loop.run_in_executor(thread, self._robot._open_stream, method)
            # Closing it wakes the thread, and may take a round trip, which the loop cannot spare.
            at_end.callback(Thread(target=connection.close, daemon=True).start)
            await loop.run_in_executor(thread, connection.subscribe, method, params)
            events = connection.events(event, timeout_s)
            while True:
                yield await loop.run_in_executor(thread, next, events)

    async def move(self, vx: float = 0, vy: float = 0, vyaw: float = 0, *, seconds: float) -> None:
        """Walk for a time, in m/s and rad/s, then stand still, however the walk ends."""
        twist, countdown = robot.Twist(vx=vx, vy=vy, vyaw=vyaw), Countdown(seconds)
        try:
            while countdown.left_s:
                await self.call(robot.MOVE, twist)
                await asyncio.sleep(min(REPEAT_S, countdown.left_s))
        finally:
            await asyncio.shield(self._run(self._robot._stand_still))

    async def stop(self) -> None:
        """Stop the robot, whoever is driving."""
        await self._run(self._robot.stop)

    async def enable(self, on: bool = True) -> None:
        """Bring the robot up and start its policy. It takes a few seconds to stand."""
        await self._run(partial(self._robot.enable, on))

    async def look(self, x: float, y: float, z: float) -> robot.Gaze:
        """Point the camera at a spot, in metres from the trunk: forward, left and up."""
        return await self._run(partial(self._robot.look, x, y, z))

    async def do(self, skill: str) -> None:
        """Start a skill. It goes on after this returns."""
        await self._run(partial(self._robot.do, skill))

    async def sound(self, tag: str = "chirp") -> None:
        await self._run(partial(self._robot.sound, tag))

    async def health(self) -> Health:
        return await self._run(self._robot.health)

    async def frame(self) -> bytes:
        """What the camera sees now, as an upright JPEG."""
        return await self._run(self._robot.frame, MEDIAD)

    def states(self, hz: int = 10) -> AsyncGenerator[State, None]:
        return self.events(SUBSCRIBE, STATE, Subscribe(hz=hz), timeout_s=STATE_TIMEOUT_S)

    async def state(self) -> State:
        return await self.wait_until(lambda _: True)

    async def wait_until(
        self, condition: Callable[[State], object], timeout_s: float = 30
    ) -> State:
        """The first state that meets the condition. Raises TimeoutError."""
        countdown = Countdown(timeout_s)
        async with contextlib.aclosing(self.states(hz=0)) as states:
            while not condition(state := await anext(states)):
                countdown.check(state)
        return state

    def _run(self, work: Callable[[], T], service: Service = ROBOTD) -> asyncio.Future[T]:
        if service not in self._threads:
            self._threads[service] = ThreadPoolExecutor(1, f"robotctl-{service.name}")
        return asyncio.wrap_future(self._threads[service].submit(work))
