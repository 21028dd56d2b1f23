"""Runs a recording's inputs through the real controller, and compares what it decides."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass

from actors.body.joints import JOINTS
from actors.robot import command_handlers
from actors.robot.arbiter import CommandRefusedError
from actors.robot.blackbox import checkpoint_format
from actors.robot.blackbox.entries import Decision, Intent, Tick
from actors.robot.blackbox.mcap_file import Recording
from actors.robot.controller import Controller
from actors.runtime.rpc_messages import Call

TOLERANCE = 1e-4
"""Processors round a network's sums differently. A servo's smallest step is 15 times this."""

_TWIST = ("vx", "vy", "vyaw")
_MEMBERS = {
    "requested": _TWIST,
    "command.twist": _TWIST,
    "command.head": ("neck_pitch", "head_pitch", "head_yaw", "head_roll"),
    "command.body": ("z", "roll", "pitch"),
    "drive.targets": tuple(joint.name for joint in JOINTS),
    "position": ("x", "y", "z"),
}
_METHODS = {method.name: method for method in command_handlers.HANDLERS}


@dataclass(frozen=True)
class Difference:
    field: str
    recorded: object
    replayed: object


@dataclass(frozen=True)
class ReplayStep:
    """One tick, run again."""

    recorded: Tick
    replayed: Decision | None
    differences: tuple[Difference, ...]
    """In the tick, or in an intent that came just before it."""
    error: str | None = None
    """What the control logic raised, which ends the replay."""


def replay(recording: Recording, controller: Controller) -> Iterator[ReplayStep]:
    """`controller` is fresh. The samples stay as recorded, whatever it now decides."""
    error, differences = None, list[Difference]()
    try:
        checkpoint_format.restore(controller, recording.start)
    except Exception as raised:
        error = f"the checkpoint does not fit these policies and settings: {raised!r}"
    for entry in recording.entries:
        decision = None
        try:
            if error:
                pass
            elif isinstance(entry, Tick):
                drive = controller.tick(entry.sample, controller.condition, entry.at)
                decision = Decision.of(controller, drive, entry.at)
            elif isinstance(entry, Intent):
                refusal = _refusal(controller, entry)
                differences += _compare(f"refusal of {entry.method}", entry.refusal, refusal)
            else:
                entry.apply(controller)
        except Exception as raised:  # The crash that was recorded, or input that is nonsense.
            error = repr(raised)
        if isinstance(entry, Tick):
            differences += _compare_decisions(entry.decision, decision)
            yield ReplayStep(entry, decision, tuple(differences), error)
            differences.clear()
            if error:
                return


def _refusal(controller: Controller, intent: Intent) -> str | None:
    method = _METHODS[intent.method]
    params = method.decode_params(intent.params)
    call = Call(method.name, params, intent.caller, intent.entered_at)
    try:
        command_handlers.HANDLERS[method](controller, call)
    except CommandRefusedError as refusal:
        return str(refusal)
    return None


def _compare_decisions(recorded: Decision | None, replayed: Decision | None) -> list[Difference]:
    if (recorded is None) != (replayed is None):
        return [Difference("crashed", recorded is None, replayed is None)]
    return list(_compare("", recorded, replayed))


def _compare(field: str, recorded: object, replayed: object) -> Iterator[Difference]:
    if recorded == replayed:
        return
    if dataclasses.is_dataclass(recorded) and type(recorded) is type(replayed):
        for name, value in vars(recorded).items():
            yield from _compare(f"{field}.{name}".lstrip("."), value, getattr(replayed, name))
    elif (
        isinstance(recorded, tuple | list)
        and isinstance(replayed, tuple | list)
        and len(recorded) == len(replayed) == len(_MEMBERS.get(field, ()))
    ):
        for name, old, new in zip(_MEMBERS[field], recorded, replayed, strict=True):
            yield from _compare(f"{field}.{name}", old, new)
    elif not _is_close(recorded, replayed):
        yield Difference(field, recorded, replayed)


def _is_close(a: object, b: object) -> bool:
    return isinstance(a, float) and isinstance(b, float) and math.isclose(a, b, abs_tol=TOLERANCE)
