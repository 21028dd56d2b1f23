"""The verbs that make one call."""

from typing import Any

from protocols import robot
from protocols.base_models import Params
from protocols.errors import Code, RpcError
from protocols.method import Method, P, R
from robotctl.client_logic import RobotBase
from robotctl.errors import RefusedError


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
        is_refusal = method.name == robot.LOOK.name or (method.starts_motion and error.cause)
        if is_refusal and error.code == Code.BUSY:
            raise RefusedError(Code.BUSY, error.message, error.cause) from None
        raise
    if isinstance(result, robot.CommandResult) and not result.accepted:
        raise RefusedError(Code.BUSY, result.reason or f"{method.name} was refused", result.cause)
    return result


async def stop(self: RobotBase[Any]) -> None:
    """Stop the robot, whoever is driving. This also ends the client's own `move` or goal."""
    await self._public_call(robot.STOP)


async def halt(self: RobotBase[Any]) -> None:
    """Stop the robot, and have it refuse all motion until `resume`, even across a restart."""
    await self._public_call(robot.HALT)


async def resume(self: RobotBase[Any]) -> None:
    """Lift a halt."""
    await self._public_call(robot.RESUME)


async def enable(self: RobotBase[Any], on: bool = True) -> None:
    """Turn the torque on and start the policy. The robot takes a few seconds to stand."""
    await self._public_call(robot.ENABLE, robot.Enable(on=on))


async def look(self: RobotBase[Any], x: float, y: float, z: float) -> robot.Gaze:
    """Point the camera at a spot, in metres from the trunk: forward, left and up."""
    return await self._public_call(robot.LOOK, robot.Look(x=x, y=y, z=z))
