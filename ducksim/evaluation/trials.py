"""The trials. Each starts a duck of its own, so they give the same results in any order."""

import math
from dataclasses import replace
from random import Random

from ducksim.evaluation import axes
from ducksim.evaluation.report import (
    AxisResponse,
    DeadBandResult,
    Fall,
    ShoveResult,
    StillnessResult,
)
from ducksim.evaluation.trial_duck import TrialConditions, TrialDuck, TrialError

SETTLE_S = 2.0
MEASURE_S = 3.0
RECOVER_S = 3.0
MOVING_SHARE = 0.2
"""A duck is moving if it achieves this share of its command, and half of the axis's `step`."""
COMMAND_LASTS_S = (0.5, 4.0)
_BEYOND_ANY_LIMIT = 100.0


def stand(conditions: TrialConditions) -> str | None:
    """Why the duck cannot stand with no command, or None."""
    duck = TrialDuck(conditions)
    try:
        duck.stand()
        duck.keep_going(SETTLE_S)
    except TrialError as error:
        return str(error)
    return None


def response(conditions: TrialConditions, axis: str, asked: float) -> AxisResponse:
    """Give one steady command to a duck at rest."""
    duck = TrialDuck(conditions)
    allowed = duck.allowed(axis, asked)
    clipped_to = None if allowed == asked else allowed
    result = AxisResponse(volts=conditions.volts, axis=axis, asked=asked, clipped_to=clipped_to)
    try:
        duck.stand()
        if axis in axes.TWIST:
            duck.command(**{axis: asked})
            duck.keep_going(SETTLE_S)
            measured = duck.measure(MEASURE_S)
            update = {"achieved": measured.means[axis], "twist": measured.twist}
            return result.model_copy(update=update)
        at_rest = duck.measure(0.5).means[axis]
        duck.command(**{axis: asked})
        duck.keep_going(1 + abs(allowed) / duck.controller.filter.envelope.head_slew)
        return result.model_copy(update={"achieved": duck.measure(1).means[axis] - at_rest})
    except TrialError as error:
        return result.model_copy(update={"failure": str(error)})


def stillness(conditions: TrialConditions, walking_vx: float) -> StillnessResult:
    """Give a zero command, after a walk unless `walking_vx` is zero."""
    duck = TrialDuck(conditions)
    result = StillnessResult(volts=conditions.volts, after_walking=walking_vx != 0)
    try:
        duck.stand()
        duck.command(vx=walking_vx)
        duck.keep_going(duck.random.uniform(1.5, 2.5))
        duck.command()
        duck.keep_going(SETTLE_S)
        measured = duck.measure(MEASURE_S)
    except TrialError as error:
        return result.model_copy(update={"failure": str(error)})
    vx, vy, vyaw = measured.twist
    update = {"drift_m_s": math.hypot(vx, vy), "turn_rad_s": abs(vyaw)}
    return result.model_copy(update={**update, "joints_rad_s": measured.joints_rad_s})


def dead_band(conditions: TrialConditions, axis: str, sign: int) -> DeadBandResult:
    """Raise the command step by step until the duck moves, then lower it until the duck stops."""
    duck = TrialDuck(conditions)
    step = axes.TWIST[axis].step
    top = abs(duck.allowed(axis, sign * _BEYOND_ANY_LIMIT))
    commands = [round(sign * step * n, 3) for n in range(1, int(top / step + 1e-6) + 1)]

    def moves(command: float) -> bool:
        duck.command(**{axis: command})
        duck.keep_going(0.5)
        return sign * duck.measure(1.5).means[axis] >= max(MOVING_SHARE * abs(command), step / 2)

    result = DeadBandResult(volts=conditions.volts, axis=axis, tried_up_to=math.copysign(top, sign))
    try:
        duck.stand()
        starts_at = next(filter(moves, commands), None)
        if starts_at is None:
            return result
        result = result.model_copy(update={"starts_at": starts_at})
        lowest = commands.index(starts_at)
        while lowest > 0 and moves(commands[lowest - 1]):
            lowest -= 1
        return result.model_copy(update={"stops_below": commands[lowest]})
    except TrialError as error:
        return result.model_copy(update={"failure": str(error)})


def random_commands(conditions: TrialConditions, seconds: float) -> list[Fall]:
    """Give random commands for `seconds`. After a fall, a new duck runs the remaining time."""
    falls: list[Fall] = []
    elapsed_s = 0.0
    while elapsed_s < seconds:
        duck = TrialDuck(replace(conditions, seed=f"{conditions.seed} {len(falls)}"))
        command: dict[str, float] = {}
        began_at = None
        try:
            duck.stand()
            began_at = duck.physics.time
            ends_at = began_at + seconds - elapsed_s
            while (left_s := ends_at - duck.physics.time) > 0:
                command = _random_command(duck, duck.random)
                duck.command(**command)
                duck.keep_going(min(duck.random.uniform(*COMMAND_LASTS_S), max(left_s, 0.1)))
            break
        except TrialError as error:
            elapsed_s += duck.physics.time - (began_at or 0.0)
            fall = Fall(volts=conditions.volts, failure=str(error), at_s=elapsed_s, command=command)
            falls.append(fall)
    return falls


def _random_command(duck: TrialDuck, random: Random) -> dict[str, float]:
    """A command within robotd's limits. Zeros and extremes are common, as on a gamepad."""
    command = {}
    for group, share in ((axes.TWIST, 0.8), (axes.HEAD, 0.7), (axes.POSE, 0.4)):
        if random.random() >= share:
            continue
        for name, axis in group.items():
            # The outermost pose commands are robotd's own limits.
            ends = axis.commands if group is axes.POSE else (-_BEYOND_ANY_LIMIT, _BEYOND_ANY_LIMIT)
            low, high = duck.allowed(name, ends[0]), duck.allowed(name, ends[-1])
            choices = (0.0, random.choice((low, high)), random.uniform(low, high))
            (command[name],) = random.choices(choices, weights=(1, 1, 3))
    return command


def shove(
    conditions: TrialConditions, speed_m_s: float, walking_vx: float, number: int
) -> ShoveResult:
    """Shove a duck once. `number` chooses the side, counting anticlockwise from forward."""
    duck = TrialDuck(conditions)
    towards = math.tau * (number % axes.SHOVE_SIDES) / axes.SHOVE_SIDES
    failure = None
    try:
        duck.stand()
        duck.command(vx=walking_vx)
        duck.keep_going(duck.random.uniform(1, 2) if walking_vx else duck.random.uniform(0, 1))
        heading = duck.body.yaw + towards
        duck.body.shove(speed_m_s * math.cos(heading), speed_m_s * math.sin(heading))
        duck.keep_going(RECOVER_S)
    except TrialError as error:
        failure = str(error)
    return ShoveResult(
        volts=conditions.volts,
        failure=failure,
        speed_m_s=speed_m_s,
        walking=walking_vx != 0,
        towards_deg=round(math.degrees(towards)),
    )
