"""Builds the settings for a replay, and finds the recording's policy files on this machine."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from actors.robot.policy.registry import PolicyRegistry
from protocols.file_parsing import DocumentError, parse_json
from protocols.policy_slots import SLOTS
from protocols.recording import Setup
from protocols.robot_settings import RobotSettings
from protocols.services import Layout

Tables = Mapping[str, Mapping[str, Any]]
"""Some of the tables of robotd.toml, each with some of its keys."""


def settings_for(setup: Setup, *changes: Tables) -> RobotSettings:
    """The recorded settings, overridden by each of `changes` in turn."""
    tables: dict[str, dict[str, Any]] = {}
    for layer in (setup.settings, *changes):
        for name, table in layer.items():
            tables.setdefault(name, {}).update(table)
    return parse_json(RobotSettings, json.dumps(tables).encode(), "the recording's settings")


def find_policies(setup: Setup, folders: Sequence[Path], layout: Layout) -> Tables:
    """The settings override that loads the policy files with the recorded checksums.

    It looks at the recorded paths first, and then in each of `folders`.
    """
    for change in ({}, *(policies_in(folder, setup) for folder in folders)):
        if PolicyRegistry(settings_for(setup, change).policy, layout).checksums == setup.policies:
            return change
    raise DocumentError(
        f"the policies that it was recorded with ({', '.join(setup.policies)[:200]}) are not "
        "on this machine: copy the robot's policy folder here, and name it with --policies"
    )


def policies_in(folder: Path, setup: Setup) -> Tables:
    """The settings override that loads every policy from `folder`, including custom files."""
    recorded = settings_for(setup).policy.model_dump()
    names = {slot: Path(recorded[slot]).name for slot in SLOTS if recorded[slot]}
    skills = [
        {**skill, "path": Path(skill["path"]).name} if skill.get("path") else skill
        for skill in setup.settings.get("policy", {}).get("skill", ())
    ]
    return {"policy": {"folder": str(folder.absolute()), **names, "skill": skills}}
