"""The verbs that move the head or run a skill, and wait until that is done."""

import math
from typing import Any

from protocols import robot
from protocols.errors import Code
from protocols.robot import Refusal
from protocols.state import HEAD_HOME_RAD, HEAD_JOINTS, State
from robotctl.client_logic import RobotBase
from robotctl.errors import RefusedError
from robotctl.verbs.sensing import wait_until

SKILL_TIMEOUT_S = 120.0
_SIT_TOGGLE = "sit_toggle"
# A gait may overshoot for a second. So the head has arrived once each joint has stayed this close
# to its command for this long, or else some time after the command stopped changing.
_ARRIVED_WITHIN_RAD = 0.06
_ARRIVED_FOR_S = 0.3
_SETTLE_TIMEOUT_S = 2.5
_COMMAND_CHANGE_RAD = 0.002


async def head(
    self: RobotBase[Any], pitch: float = 0, yaw: float = 0, roll: float = 0, neck_pitch: float = 0
) -> robot.Head:
    """Move the head, in radians from home. Positive `pitch` looks down, and positive `yaw` left.

    Returns the angles in force, which are smaller if the head cannot turn that far.
    """
    angles = robot.Head(neck_pitch=neck_pitch, head_pitch=pitch, head_yaw=yaw, head_roll=roll)
    await self._public_call(robot.HEAD, angles)
    arrived = await wait_for_head(self)
    return robot.Head.of(arrived.head)


async def do(self: RobotBase[Any], skill: str, wait: bool = False) -> None:
    """Start a skill. With `wait`, return when it has ended, or raise if it was cut short."""
    before = await wait_until(self, lambda _: True) if wait else None
    await self._public_call(robot.DO, robot.Do(skill=skill))
    if before:
        _raise_if_cut_short(before, await _wait_until_idle(self))


async def sit(self: RobotBase[Any]) -> None:
    """Sit down, unless the robot is seated already."""
    if (await _wait_until_idle(self)).policy != "sit":
        await do(self, _SIT_TOGGLE, wait=True)


async def stand(self: RobotBase[Any]) -> None:
    """Rise, unless the robot is standing already. It must be enabled."""
    state = await _wait_until_idle(self)
    if state.policy == "sit":
        await do(self, _SIT_TOGGLE, wait=True)
    else:
        _raise_if_down(state)


async def wait_for_head(client: RobotBase[Any]) -> State:
    """Call this after a command to the head has been accepted."""
    previous: State | None = None
    commanded_at = 0.0
    away_at = 0.0

    def has_arrived(state: State) -> bool:
        nonlocal previous, commanded_at, away_at
        if state.halted_by:
            raise RefusedError(Code.BUSY, f"halted by {state.halted_by}", Refusal.HALTED)
        if previous and state.head_holder not in (None, previous.head_holder):
            raise RefusedError(Code.BUSY, f"{state.head_holder} has the head", Refusal.LEASE_HELD)
        if previous is None or math.dist(state.head, previous.head) > _COMMAND_CHANGE_RAD:
            commanded_at = state.t
        if commanded_at == state.t or _head_error_rad(state) > _ARRIVED_WITHIN_RAD:
            away_at = state.t
        previous = state
        return state.t - away_at >= _ARRIVED_FOR_S or state.t - commanded_at >= _SETTLE_TIMEOUT_S

    return await wait_until(client, has_arrived)


def _head_error_rad(state: State) -> float:
    joints = zip(state.joints[HEAD_JOINTS], HEAD_HOME_RAD, state.head, strict=True)
    return max(abs(angle - home - offset) for angle, home, offset in joints)


async def _wait_until_idle(client: RobotBase[Any]) -> State:
    return await wait_until(client, lambda state: not state.busy, SKILL_TIMEOUT_S)


def _raise_if_cut_short(before: State, after: State) -> None:
    _raise_if_down(after)
    if after.last_stop and after.last_stop != before.last_stop:
        cause = Refusal.HALTED if after.halted_by else Refusal.STOPPED
        raise RefusedError(Code.BUSY, f"stopped by {after.last_stop.by}", cause)


def _raise_if_down(state: State) -> None:
    advice = 'run "robotctl robot enable"'
    if state.safety.fallen:
        raise RefusedError(Code.BUSY, f"the robot has fallen: {advice}", Refusal.FALLEN)
    if state.safety.limp or state.policy == "held":
        raise RefusedError(Code.BUSY, f"the robot is not enabled: {advice}", Refusal.NOT_ENABLED)
