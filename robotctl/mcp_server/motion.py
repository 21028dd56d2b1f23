"""One bounded motion at a time, with an account of what came of it."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Coroutine

import anyio

from protocols.errors import Code
from protocols.robot import Twist
from protocols.state import Limit, State
from robotctl.async_client import AsyncRobot
from robotctl.errors import RefusedError

_WATCH_HZ = 25


class Journey:
    """How far the robot has come since `start`, by its own odometry."""

    def __init__(self, start: State) -> None:
        self._start = self._last = start
        self._limits: set[str] = set()
        self.turned_rad = 0.0

    def update(self, state: State) -> None:
        self.turned_rad += math.remainder(state.odom.yaw - self._last.odom.yaw, math.tau)
        self._limits |= set(state.move.limited_by) - {Limit.DEADMAN}
        self._last = state

    def account(self, ended: str) -> dict[str, object]:
        (x0, y0, _), (x1, y1, _) = self._start.odom.position, self._last.odom.position
        cos, sin = math.cos(self._start.odom.yaw), math.sin(self._start.odom.yaw)
        return {
            "ended": ended,
            "forward_m": round((x1 - x0) * cos + (y1 - y0) * sin, 2),
            "left_m": round((y1 - y0) * cos - (x1 - x0) * sin, 2),
            "turned_left_deg": round(math.degrees(self.turned_rad)),
            "limited_by": sorted(self._limits),
            "fallen": self._last.safety.fallen,
        }


class Legs:
    def __init__(self, duck: AsyncRobot) -> None:
        self._duck = duck
        self._interrupt: asyncio.Event | None = None

    async def go(
        self, twist: Twist, seconds: float, until_rad: float = math.inf
    ) -> dict[str, object]:
        """Until the time is up, the robot has turned `until_rad` either way, or `stop`."""
        if self._interrupt:  # Were it queued, a model could line up a walk of any length.
            raise RefusedError(Code.BUSY, "still moving: wait for that call to end, or call stop")
        self._interrupt = interrupt = asyncio.Event()
        try:
            async with contextlib.aclosing(self._duck.states(_WATCH_HZ)) as states:
                journey = Journey(await anext(states))
                ended = "stopped"
                if not interrupt.is_set():
                    ended = await _first(
                        {
                            "stopped": interrupt.wait(),
                            "time is up": self._duck.move(**dict(twist), seconds=seconds),
                            "turned": _follow(journey, states, until_rad),
                        }
                    )
            return journey.account(ended)
        finally:
            self._interrupt = None

    async def stop(self) -> None:
        if self._interrupt:
            self._interrupt.set()
        await self._duck.stop()


async def _follow(journey: Journey, states: AsyncIterator[State], until_rad: float) -> None:
    while abs(journey.turned_rad) < until_rad:
        journey.update(await anext(states))


async def _first(rivals: dict[str, Coroutine[None, None, object]]) -> str:
    """The name of the one that ends first, or its error. The rest are cancelled."""
    tasks = [asyncio.create_task(work, name=name) for name, work in rivals.items()]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        # The SDK repeats a cancellation at every await, and a walk needs one to stand still.
        with anyio.CancelScope(shield=True):
            await asyncio.gather(*tasks, return_exceptions=True)
    winner = next(task for task in tasks if task in done)
    winner.result()
    return winner.get_name()
