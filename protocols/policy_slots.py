"""The policy slots, and where the settings say that a policy file is."""

from dataclasses import dataclass
from pathlib import Path

from protocols.policy_channel import OFFICIAL_ORG
from protocols.robot_settings import NO_FILE, PolicySettings
from protocols.services import Layout

SIT_TOGGLE = "sit_toggle"
MODES = ("walk", "roller")
GAITS = (*MODES, "stand")
BUILT_IN_SKILLS = ("ground_pick", SIT_TOGGLE)


@dataclass(frozen=True)
class SlotSpec:
    stock_file: str | None
    encoding: str = "constant"
    skill: str | None = None


SLOTS = {
    "walk": SlotSpec("velstand.onnx"),
    "roller": SlotSpec("roller.onnx"),
    "stand": SlotSpec(None),
    "sitstand": SlotSpec("alpha_sitstand.onnx", "posture_flag", SIT_TOGGLE),
    "ground_pick": SlotSpec("alpha_ground_pick.onnx", "phase", "ground_pick"),
    "kick_left": SlotSpec("ball_kick_left.onnx", skill="kick_left"),
    "kick_right": SlotSpec("ball_kick_right.onnx", skill="kick_right"),
    "roulade": SlotSpec("roulade.onnx", skill="roulade"),
    "get_up": SlotSpec("get_up.onnx"),
}
SKILL_SLOTS = ("kick_left", "kick_right", "roulade")
"""These slots hold skills that a `[[policy.skill]]` may redefine."""
RESERVED_NAMES = {
    *SLOTS.keys() - SKILL_SLOTS,
    *(SIT_TOGGLE, "sit", "rise", "held", "homing", "rest", "limp_fall", "limp_pose"),
}
"""Slots and `robot.state.policy` values, whose names no skill may take."""

_STOCK_FOLDER = Layout(Path("/")).policies


def origin_of(path: Path, layout: Layout) -> str:
    """Where a file that the settings name has come from."""
    if path.is_relative_to(layout.fetched_policies / OFFICIAL_ORG):
        return "official"
    return "community" if path.is_relative_to(layout.fetched_policies) else "local"


def stock_path(slot: str) -> str | None:
    """The slot's stock file, as a settings file names it."""
    file = SLOTS[slot].stock_file if slot in SLOTS else None
    return file and f"{_STOCK_FOLDER.as_posix()}/{file}"


def override(slot: str, written: str | None) -> str | None:
    """The path that the settings give a slot, or None if that is only its stock file."""
    return None if written == stock_path(slot) else written


def named_files(settings: PolicySettings) -> dict[str, str]:
    """The files that the settings name, by their keys. A relative one is in the set's folder."""
    files = {f"policy.{slot}": override(slot, getattr(settings, slot)) for slot in SLOTS}
    for skill in settings.skill:
        files[f"policy.skill ({skill.name})"] = override(skill.name, skill.path)
    return {key: file for key, file in files.items() if file and file != NO_FILE}
