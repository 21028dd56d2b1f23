"""Runs one walk or goal at a time, and reports how far the robot moved."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine

import anyio

from protocols.errors import Code
from protocols.robot import STOP, CommandResult
from protocols.state import GoalEnd, GoalStatus, Limit, State
from robotctl.async_client import AsyncRobot
from robotctl.errors import GoalError, RefusedError

_STATE_HZ = 25
_ORDINARY_ENDINGS = (GoalEnd.BLOCKED, GoalEnd.LOST_TARGET, GoalEnd.TIMED_OUT)
"""The model gets these as a result. A stop by another, a takeover or a fall is an error."""

Report = dict[str, object]
_STOPPED: Report = {"ended": "stopped"}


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

    async def track(self, states: AsyncIterator[State]) -> Report:
        while True:
            self.update(await anext(states))

    def report(self) -> Report:
        x0, y0, _ = self._start.odom.position
        x1, y1, _ = self._last.odom.position
        cos = math.cos(self._start.odom.yaw)
        sin = math.sin(self._start.odom.yaw)
        return {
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

    async def walk(self, speed: float | None, seconds: float) -> Report:
        async def walk() -> Report:
            vx = (await self._duck.default_speeds()).vx if speed is None else speed
            result = await self._duck.move(vx, seconds=seconds)
            return {"ended": "time is up"} | ({"reason": result.reason} if result.reason else {})

        return await self._run(walk)

    async def follow(self, start: Callable[[], Awaitable[GoalStatus]], reached: str) -> Report:
        """`reached` is the word for a goal that succeeds."""

        async def follow() -> Report:
            try:
                goal = await start()
            except GoalError as error:
                if error.cause not in _ORDINARY_ENDINGS:
                    raise
                remaining_m = error.goal.remaining_m
                return {"ended": error.cause, "reason": error.message, "remaining_m": remaining_m}
            return {"ended": reached} | ({"kick_with": f"kick_{goal.foot}"} if goal.foot else {})

        return await self._run(follow)

    async def _run(self, motion: Callable[[], Coroutine[None, None, Report]]) -> Report:
        # Refuse a second move. A queue would let a language model evade the time limit of a move.
        if self._interrupt:
            raise RefusedError(Code.BUSY, "still moving: wait for that call to end, or call stop")
        self._interrupt = asyncio.Event()
        try:
            async with contextlib.aclosing(self._duck.states(_STATE_HZ)) as states:
                displacement = Displacement(await anext(states))
                ending = _STOPPED
                if not self._interrupt.is_set():
                    ending = await _first_to_finish(
                        _until_stopped(self._interrupt), motion(), displacement.track(states)
                    )
            return ending | displacement.report()
        finally:
            self._interrupt = None

    async def stop(self) -> CommandResult:
        if self._interrupt:
            self._interrupt.set()
        return await self._duck.call(STOP)


async def _until_stopped(interrupt: asyncio.Event) -> Report:
    await interrupt.wait()
    return _STOPPED


async def _first_to_finish(*coroutines: Coroutine[None, None, Report]) -> Report:
    """Returns the result of the first to finish, or raises its error. Cancels the rest."""
    tasks = [asyncio.create_task(work) for work in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        # Without a shield, the MCP SDK would cancel this wait before `move` has stopped the robot.
        with anyio.CancelScope(shield=True):
            await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in done).result()
