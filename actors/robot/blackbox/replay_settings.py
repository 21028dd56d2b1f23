"""The controller for a replay: the recording's settings, and its policies if they are here."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from actors.robot.controller import Controller
from actors.robot.policy.registry import SLOTS, PolicyRegistry
from actors.robot.policy.runner import PolicyRunner
from protocols.parsing import DocumentError, parse_json
from protocols.recording import Setup
from protocols.robot_settings import PolicySettings, RobotSettings
from protocols.services import Layout

Tables = Mapping[str, Mapping[str, Any]]


def settings_for(setup: Setup, changes: Sequence[Tables]) -> RobotSettings:
    """The recorded settings, with each of `changes` laid over them in turn."""
    tables: dict[str, dict[str, Any]] = {}
    for layer in (setup.settings, *changes):
        for name, table in layer.items():
            tables.setdefault(name, {}).update(table)
    return parse_json(RobotSettings, json.dumps(tables).encode(), "the recording's settings")


def same_policies(setup: Setup, folders: Sequence[Path], layout: Layout) -> PolicySettings:
    """Settings that load the very files that were recorded: where they were, or from `folders`."""
    recorded = settings_for(setup, ()).policy
    for candidate in (recorded, *(moved_to(folder, recorded) for folder in folders)):
        if PolicyRegistry(candidate, layout).checksums == setup.policies:
            return candidate
    raise DocumentError(
        f"the policies that it was recorded with ({', '.join(setup.policies)[:200]}) are not "
        "on this machine: copy the robot's policy folder here, and name it with --policies"
    )


def moved_to(folder: Path, settings: PolicySettings) -> PolicySettings:
    """An owner's own files are looked for there too, by name."""
    paths = {slot: getattr(settings, slot) for slot in SLOTS}
    names = {slot: Path(path).name for slot, path in paths.items() if path}
    return settings.model_copy(update={"folder": str(folder.absolute()), **names})


def controller_for(settings: RobotSettings, layout: Layout) -> Controller:
    repertoire = PolicyRegistry(settings.policy, layout)
    performer = PolicyRunner(repertoire, settings.policy, settings.control.hz)
    return Controller(settings, repertoire, performer)
