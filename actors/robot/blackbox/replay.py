"""Runs a recording's inputs through the real controller, and compares its decisions."""

import copy
import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass

from actors.body.joints import HEAD, JOINTS
from actors.robot.arbiter import CommandRefusedError
from actors.robot.blackbox import entries
from actors.robot.blackbox.entries import Command, Tick
from actors.robot.blackbox.mcap_file import Recording
from actors.robot.command_handlers import CommandHandlers
from actors.robot.controller import Controller
from actors.robot.controller_state import Decision
from actors.robot.policy.registry import PolicyRegistry
from actors.runtime.rpc_messages import Call
from protocols import table
from protocols.robot_settings import RobotSettings

TOLERANCE = 1e-4
"""Floats that differ by less count as equal, because CPUs round inference results differently.
As an angle in radians, this is 1/15 of a servo's resolution."""

_ELEMENT_NAMES = {
    "requested": ("vx", "vy", "vyaw"),
    "command.twist": ("vx", "vy", "vyaw"),
    "command.head": tuple(joint.name for joint in JOINTS[HEAD]),
    "command.body": ("z", "roll", "pitch"),
    "drive.targets": tuple(joint.name for joint in JOINTS),
    "position": ("x", "y", "z"),
}


@dataclass(frozen=True)
class Difference:
    field: str
    recorded: object
    replayed: object


@dataclass(frozen=True)
class ReplayStep:
    recorded: Tick
    replayed: Decision | None
    differences: tuple[Difference, ...]
    """What differs in this tick's decision, or in the refusals of commands since the last tick."""
    error: str | None = None
    """The exception that the controller raised, which ends the replay."""


def replay(
    recording: Recording, settings: RobotSettings, registry: PolicyRegistry
) -> Iterator[ReplayStep]:
    """Yield one step for each tick. The sensor samples are the recorded ones, not simulated."""
    error = None
    differences: list[Difference] = []
    try:
        controller = Controller(settings, registry, copy.deepcopy(recording.checkpoint))
    except Exception as raised:
        error = f"the checkpoint does not fit these policies and settings: {raised!r}"
    for entry in recording.entries:
        decision = None
        try:
            if error:
                pass  # Skip to the next tick, which reports the error.
            elif isinstance(entry, Tick):
                decision = controller.tick(entry.sample, entry.at)
            elif isinstance(entry, Command):
                refusal = _run_command(entry, controller)
                differences += _compare(f"refusal of {entry.method}", entry.refusal, refusal)
            else:
                entries.apply(entry, controller)
        except Exception as raised:  # Either the crash that was recorded, or invalid input.
            error = repr(raised)
        if isinstance(entry, Tick):
            differences += _compare("crashed", entry.decision is None, decision is None)
            if entry.decision and decision:
                differences += _compare("", entry.decision, decision)
            yield ReplayStep(entry, decision, tuple(differences), error)
            differences.clear()
            if error:
                return


def _run_command(command: Command, controller: Controller) -> str | None:
    """Run a recorded command. Returns the reason if the controller refuses it, or else None."""
    params = table.METHODS[command.method].decode_params(command.params)
    call = Call(command.method, params, command.caller, command.entered_at)
    try:
        CommandHandlers(controller).run(call, command.at)
    except CommandRefusedError as refusal:
        return str(refusal)
    return None


def _compare(field: str, recorded: object, replayed: object) -> Iterator[Difference]:
    if recorded == replayed:
        return
    if dataclasses.is_dataclass(recorded) and type(recorded) is type(replayed):
        for name, value in vars(recorded).items():
            yield from _compare(f"{field}.{name}".lstrip("."), value, vars(replayed)[name])
    elif (
        isinstance(recorded, tuple | list)
        and isinstance(replayed, tuple | list)
        and len(recorded) == len(replayed) == len(_ELEMENT_NAMES.get(field, ()))
    ):
        for name, old, new in zip(_ELEMENT_NAMES[field], recorded, replayed, strict=True):
            yield from _compare(f"{field}.{name}", old, new)
    elif not _is_close(recorded, replayed):
        yield Difference(field, recorded, replayed)


def _is_close(a: object, b: object) -> bool:
    return isinstance(a, float) and isinstance(b, float) and math.isclose(a, b, abs_tol=TOLERANCE)
