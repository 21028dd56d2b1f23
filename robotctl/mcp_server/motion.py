"""Runs one time-limited walk or turn at a time, and reports how far the robot moved."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Coroutine

import anyio

from protocols.errors import Code
from protocols.robot import STOP, CommandResult, Twist
from protocols.state import Limit, State
from robotctl.async_client import AsyncRobot
from robotctl.errors import RefusedError

_STATE_HZ = 25


class Displacement:
    """How far the robot has moved and turned since `start`, by odometry."""

    def __init__(self, start: State) -> None:
        self._start = start
        self._last = start
        self._limits: set[str] = set()
        self.turned_rad = 0.0

    def update(self, state: State) -> None:
        self.turned_rad += math.remainder(state.odom.yaw - self._last.odom.yaw, math.tau)
        self._limits |= set(state.move.limited_by) - {Limit.DEADMAN}
        self._last = state

    def report(self, ended: str) -> dict[str, object]:
        x0, y0, _ = self._start.odom.position
        x1, y1, _ = self._last.odom.position
        cos = math.cos(self._start.odom.yaw)
        sin = math.sin(self._start.odom.yaw)
        return {
            "ended": ended,
            "forward_m": round((x1 - x0) * cos + (y1 - y0) * sin, 2),
            "left_m": round((y1 - y0) * cos - (x1 - x0) * sin, 2),
            "turned_left_deg": round(math.degrees(self.turned_rad)),
            "limited_by": sorted(self._limits),
            "fallen": self._last.safety.fallen,
        }


class MotionRunner:
    def __init__(self, duck: AsyncRobot) -> None:
        self._duck = duck
        self._interrupt: asyncio.Event | None = None

    async def run(
        self, twist: Twist, seconds: float, until_rad: float = math.inf
    ) -> dict[str, object]:
        """Move until the time is up, the robot has turned by `until_rad`, or `stop` is called."""
        # Refuse a second move. A queue would let a language model evade the time limit of a move.
        if self._interrupt:
            raise RefusedError(Code.BUSY, "still moving: wait for that call to end, or call stop")
        self._interrupt = asyncio.Event()
        try:
            async with contextlib.aclosing(self._duck.states(_STATE_HZ)) as states:
                displacement = Displacement(await anext(states))
                ended = "stopped"
                if not self._interrupt.is_set():
                    ended = await _first_to_finish(
                        {
                            "stopped": self._interrupt.wait(),
                            "time is up": self._duck.move(**dict(twist), seconds=seconds),
                            "turned": _track_until_turned(displacement, states, until_rad),
                        }
                    )
            return displacement.report(ended)
        finally:
            self._interrupt = None

    async def stop(self) -> CommandResult:
        if self._interrupt:
            self._interrupt.set()
        return await self._duck.call(STOP)


async def _track_until_turned(
    displacement: Displacement, states: AsyncIterator[State], until_rad: float
) -> None:
    while abs(displacement.turned_rad) < until_rad:
        displacement.update(await anext(states))


async def _first_to_finish(coroutines: dict[str, Coroutine[None, None, object]]) -> str:
    """Returns the name of the first to finish, or raises its error. Cancels the rest."""
    tasks = [asyncio.create_task(work, name=name) for name, work in coroutines.items()]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        # Without a shield, the MCP SDK would cancel this wait before `move` has stopped the robot.
        with anyio.CancelScope(shield=True):
            await asyncio.gather(*tasks, return_exceptions=True)
    winner = next(task for task in tasks if task in done)
    winner.result()
    return winner.get_name()
