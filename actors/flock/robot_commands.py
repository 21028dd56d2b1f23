"""Turns what a member wants into calls to robotd."""

from typing import Any

from actors.flock.role_behaviours import Act
from protocols import robot
from protocols.method import AnyMethod

HOLD_VX = 1e-6
"""Too slow to take a step. robotd tells only a driver who is pushing that it has been stopped or
displaced, and a duck that is waiting its turn must learn that too."""


def calls_for(act: Act | None) -> list[tuple[AnyMethod, Any]]:
    """None lets go."""
    if act is None:
        return [(robot.MOVE, robot.Twist(vx=0.0)), (robot.HEAD, robot.Head(head_pitch=0.0))]
    calls: list[tuple[AnyMethod, Any]] = [
        (robot.MOVE, robot.Twist(vx=act.vx or HOLD_VX, vy=act.vy, vyaw=act.vyaw)),
        (robot.HEAD, robot.Head(head_pitch=act.pitch)),
    ]
    if act.skill:
        calls.append((robot.DO, robot.Do(skill=act.skill)))
    return calls
