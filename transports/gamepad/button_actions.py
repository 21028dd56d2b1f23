"""The calls behind each button. They ask robotd how it stands, as other clients change that too."""

import asyncio
import logging

from protocols import robot
from protocols.method import Method, P
from protocols.models import NoParams
from transports.gamepad.bindings import Gesture
from transports.gamepad.input_mapper import Errand
from transports.unix.link import Link

SIT_DOWN_LIMIT_S = 8.0
"""As long as robotd itself allows for sitting down before it stops."""
_POLL_S = 0.2

log = logging.getLogger(__name__)


async def run(errand: Errand, robotd: Link) -> None:
    """Raises RpcError."""
    match errand:
        case robot.Do():
            await _intend(robotd, robot.DO, errand)
        case Gesture.WAKE:
            stance = await robotd.call(robot.POLICIES, NoParams())
            if stance.enabled or stance.homed:
                await _intend(robotd, robot.ENABLE, robot.Enable(toggle=True))
            else:
                await _intend(robotd, robot.INIT, NoParams())
        case Gesture.HOME:
            await _intend(robotd, robot.ENABLE, robot.Enable(on=False))
            await _intend(robotd, robot.INIT, NoParams())
        case Gesture.REST:
            await _sit_down(robotd)
            await _intend(robotd, robot.REBOOT_MOTORS, robot.RebootMotors())
        case Gesture.POWER_OFF:
            await _intend(robotd, robot.SHUTDOWN, NoParams())


async def _sit_down(robotd: Link) -> None:
    """If it can: a standing robot drops when its torque goes."""
    stance = await robotd.call(robot.POLICIES, NoParams())
    if not stance.enabled:
        return
    if not (stance.sitting or await _intend(robotd, robot.DO, robot.Do(skill="sit_toggle"))):
        return
    for _ in range(round(SIT_DOWN_LIMIT_S / _POLL_S)):
        await asyncio.sleep(_POLL_S)
        sitting = (await robotd.call(robot.POLICIES, NoParams())).sitting
        if sitting and (await robotd.call(robot.SAFE_TO_RESTART, NoParams())).safe:
            return


async def _intend(robotd: Link, method: Method[P, robot.CommandResult], params: P) -> bool:
    outcome = await robotd.call(method, params)
    if not outcome.accepted:
        log.info("%s was refused: %s", method.name, outcome.reason)
    return outcome.accepted
