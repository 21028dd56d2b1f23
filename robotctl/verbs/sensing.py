"""The verbs that read the robot's state and its sensors."""

import base64
import contextlib
import time
from collections.abc import Callable
from typing import Any

from protocols import media, robot, tof
from protocols.errors import Code, RpcError, UnreachableError
from protocols.health import Health
from protocols.method import AnyMethod, E, Event
from protocols.robot import Refusal
from protocols.state import State
from robotctl.client_logic import RobotBase

SENSOR_TIMEOUT_S = 10.0
"""It allows for a camera that opens slowly."""
_RECOVERY_S = 2.0
"""The wait for a sensor that has reported a fault, or that is starting."""


async def health(self: RobotBase[Any]) -> Health:
    return await self._public_call(robot.HEALTH)


async def frame(self: RobotBase[Any]) -> bytes:
    """What the camera sees now, as an upright JPEG."""
    return base64.b64decode((await self._public_call(media.GET_FRAME)).data)


async def ball(self: RobotBase[Any]) -> media.Placed | None:
    """Where the ball is now, from the trunk. None if the camera does not see it."""

    def is_complete(seen: media.Features) -> bool:
        return seen.ball is None or seen.ball.trunk is not None

    seen = await _read_sensor(self, media.FEATURES, media.SEEN, is_complete)
    return seen.ball.trunk if seen.ball else None


async def depth(self: RobotBase[Any]) -> tof.DepthFrame:
    """What the depth sensor in the head measures now, in 8 rows of 8 zones."""
    return await _read_sensor(self, tof.STREAM, tof.FRAME, lambda _: True)


async def state(self: RobotBase[Any]) -> State:
    return await wait_until(self, lambda _: True)


async def wait_until(
    self: RobotBase[Any], condition: Callable[[State], object], timeout_s: float = 30
) -> State:
    """The first state that meets the condition. Raises TimeoutError."""
    deadline = deadline_in(timeout_s)
    async with contextlib.aclosing(self._every_state()) as states:
        while not condition(latest := await anext(states)):
            if time.monotonic() >= deadline:
                raise TimeoutError(f"gave up after {timeout_s:g} s, with policy {latest.policy!r}")
    return latest


def deadline_in(seconds: float) -> float:
    if not seconds >= 0:  # This refuses NaN too.
        raise ValueError(f"a time must be zero or more seconds, not {seconds}")
    return time.monotonic() + seconds


async def _read_sensor(
    client: RobotBase[Any], method: AnyMethod, event: Event[E], is_complete: Callable[[E], bool]
) -> E:
    with contextlib.closing(await client._open_subscription(method)) as connection:
        answer = await client._subscribe(connection, method, None)
        deadline = deadline_in(SENSOR_TIMEOUT_S)
        fault = answer.unavailable if answer else None
        timeout_s = _RECOVERY_S if fault else SENSOR_TIMEOUT_S
        while time.monotonic() < deadline:
            try:
                reading = await client._next_event(connection, event, timeout_s)
            except UnreachableError:
                if fault:
                    raise RpcError(Code.PREFLIGHT_FAILED, fault, Refusal.UNSUPPORTED) from None
                raise
            if is_complete(reading):
                return reading
    message = f'{event.name} lacks the head\'s pose, which robotd gives: run "robotctl doctor"'
    raise UnreachableError(Code.INTERNAL, message)
