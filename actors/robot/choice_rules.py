"""Turns an owner's choice of a policy, a skill or a button into changes of settings.

Each function returns the values for `system.changeSettings`, or raises CommandRefusedError.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from actors.robot.arbiter import CommandRefusedError
from ducklib.robotd_toml import read_both_layers
from protocols import policy_slots
from protocols.base_models import Section, explain
from protocols.file_parsing import DocumentError, to_model
from protocols.pad_settings import Skills
from protocols.policy_choice import Bind, Binding, Bindings, LoadPolicy, Skill
from protocols.policy_slots import RESERVED_NAMES, SLOTS
from protocols.robot import Refusal
from protocols.robot_settings import MAX_SKILL_TWIST_S, NO_FILE, PolicySettings, SkillSettings
from protocols.services import Layout
from protocols.settings_layers import parse_layers

Values = dict[str, Any]

_BUTTONS = ("a", "b", "x", "y", "lb", "rb")
_SKILL_PARAMS = {"action_scale", "gain_ratio"}


class _PolicyTable(Section, extra="ignore"):
    policy: PolicySettings = PolicySettings()


class _Tables(_PolicyTable):
    pad: Skills = Skills()


class _SkillList(Section, extra="ignore"):
    skill: tuple[SkillSettings, ...] = ()


class _SkillTables(Section, extra="ignore"):
    policy: _SkillList = _SkillList()


@dataclass(frozen=True)
class Stored:
    """What the settings files say now."""

    merged: _Tables
    base: _Tables
    policy_mistakes: tuple[str, ...]
    skill_mistakes: tuple[str, ...]
    """What is in the list of skills, but is left out of `merged`."""


def read(layout: Layout) -> Stored | DocumentError:
    base, owner = read_both_layers(layout)
    try:
        skills = parse_layers(_SkillTables, base, owner)
        return Stored(
            merged=parse_layers(_Tables, base, owner).settings,
            base=parse_layers(_Tables, base).settings,
            policy_mistakes=parse_layers(_PolicyTable, base, owner).invalid,
            skill_mistakes=(*skills.invalid, *skills.unknown),
        )
    except DocumentError as error:
        return error


def policy_after(stored: Stored, values: Values) -> PolicySettings:
    table = stored.merged.policy.model_dump(exclude_unset=True)
    in_base = stored.base.policy.model_dump(exclude_unset=True)
    for key, value in values.items():
        name = key.removeprefix("policy.")
        table[name] = in_base.get(name) if value is None else value
    try:
        return to_model(PolicySettings, {k: v for k, v in table.items() if v is not None})
    except ValidationError as error:
        raise _refusal(explain(error)) from None


def reload(stored: Stored) -> Values:
    if stored.policy_mistakes:
        raise _refusal(stored.policy_mistakes[0])
    return {}


def load_policy(asked: LoadPolicy, stored: Stored) -> Values:
    slot = asked.slot
    if slot is None and asked.path is not None:
        raise _refusal("a path needs a slot")
    if slot is not None and slot not in SLOTS:
        raise _refusal(f"there is no slot {slot!r}: there are {', '.join(SLOTS)}")
    if asked.path is None:
        return {f"policy.{each}": _stock(each, stored) for each in ([slot] if slot else SLOTS)}
    path = _checked_path(asked.path)
    if path == NO_FILE and slot == "walk":
        raise _refusal("the walk slot cannot be empty")
    return {f"policy.{slot}": path}


def set_skill(asked: Skill, stored: Stored) -> Values:
    if asked.name in RESERVED_NAMES:
        raise _refusal(f"the name {asked.name!r} is taken: give the skill another")
    entries = _skill_entries(stored)
    entry = entries.setdefault(asked.name, {})
    entry |= asked.model_dump(mode="json", exclude={"overridden", *_SKILL_PARAMS})
    if params := asked.model_dump(include=_SKILL_PARAMS):
        entry["params"] = entry.get("params", {}) | params
    if asked.path:
        entry["path"] = _checked_path(asked.path)
    duration_s = entry.get("duration", 0)
    ends_s = {"command": duration_s, "unwind": duration_s + entry.get("unwind_s", 0)}
    for twist, end_s in ends_s.items():
        if hypot(*entry.get(twist, ())) and end_s > MAX_SKILL_TWIST_S:
            raise _refusal(f"a skill's twist must end within {MAX_SKILL_TWIST_S:g} s of its start")
    return {"policy.skill": list(entries.values())}


def remove_skill(name: str, stored: Stored) -> Values:
    entries = _skill_entries(stored)
    entries.pop(name, None)
    must_hide_base = bool(stored.base.policy.skill)
    return {"policy.skill": list(entries.values()) if entries or must_hide_base else None}


def bindings(stored: Stored, skills: Sequence[str]) -> Bindings:
    def describe(button: str) -> Binding:
        skill = getattr(stored.merged.pad, button)
        return Binding(
            button=button,
            skill=skill,
            overridden=skill != getattr(Skills(), button),
            error=_why_not_bindable(skill, skills),
        )

    return Bindings(bindings=tuple(map(describe, _BUTTONS)))


def bind(asked: Bind, stored: Stored, skills: Sequence[str]) -> Values:
    button = asked.button
    if button not in _BUTTONS:
        raise _refusal(f"there is no button {button!r}: there are {', '.join(_BUTTONS)}")
    if asked.skill is None:
        in_base = button in stored.base.pad.model_fields_set
        return {f"pad.{button}": getattr(Skills(), button) if in_base else None}
    if reason := _why_not_bindable(asked.skill, skills):
        raise _refusal(reason)
    return {f"pad.{button}": asked.skill}


def _why_not_bindable(skill: str, skills: Sequence[str]) -> str | None:
    if skill == "" or skill in skills:
        return None
    return f"there is no skill {skill!r}: this robot has {', '.join(skills) or 'none'}"


def _stock(slot: str, stored: Stored) -> str | None:
    """The value that restores a slot's stock file. None removes the owner's key.

    A key in the base layer cannot be removed, so the owner's layer must then name the stock file.
    """
    if policy_slots.override(slot, getattr(stored.base.policy, slot)) is None:
        return None
    return policy_slots.stock_path(slot) or NO_FILE


def _skill_entries(stored: Stored) -> dict[str, dict[str, Any]]:
    if stored.skill_mistakes:  # The list is written whole, so that entry or key would be lost.
        raise _refusal(f"correct this first: {stored.skill_mistakes[0]}")
    skills = stored.merged.policy.skill
    return {skill.name: skill.model_dump(mode="json", exclude_unset=True) for skill in skills}


def _checked_path(path: str) -> str:
    if path.lower() == NO_FILE:
        return NO_FILE
    if not Path(path).is_absolute():
        raise _refusal(f"{path[:200]!r} is not an absolute path on the robot")
    return path


def _refusal(reason: str) -> CommandRefusedError:
    return CommandRefusedError(Refusal.UNSUPPORTED, reason)
