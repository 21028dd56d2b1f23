"""Formats a `robot.state` event as text."""

import math

from protocols.base_models import Vector
from protocols.state import State


def twist(velocity: Vector) -> str:
    return "vx {:+z.2f} vy {:+z.2f} vyaw {:+z.2f}".format(*velocity)


def position(state: State) -> str:
    x, y, _ = state.odom.position
    return f"x {x:+z.2f} y {y:+z.2f} yaw {math.degrees(state.odom.yaw):+z4.0f} deg"


def alarms(state: State) -> list[str]:
    raised = {
        "fallen": state.safety.fallen,
        "limp": state.safety.limp,
        "picked up": state.safety.picked_up,
        f"halted by {state.halted_by}": state.halted_by,
    }
    return [alarm for alarm, is_raised in raised.items() if is_raised]


def one_line(state: State) -> str:
    parts = [f"{state.t:9.2f}", state.policy, twist(state.move.applied), position(state)]
    parts += [f"{state.loop.hz:.1f} Hz", *alarms(state)]
    if state.holder:
        parts.append(f"driven by {state.holder}")
    if state.move.limited_by:
        parts.append(f"limited by {', '.join(state.move.limited_by)}")
    return "  ".join(parts)
