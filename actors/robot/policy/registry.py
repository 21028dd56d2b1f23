"""Loads the policy file for each slot, and keeps the reason for any that cannot be loaded.

A "slot" is a job that one policy file does, such as `walk`. A "gait" is a policy that runs
continuously, and a "skill" is one that runs for a set time, such as a kick.
"""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from actors.body.joints import SIMULATED_IMU_MODEL
from actors.robot.policy.command import MODEL_API, OFFICIAL_ENVELOPES, Envelope
from actors.robot.policy.observation_layout import ACTION_LEN, OBS_LEN
from actors.robot.policy.onnx_model import OnnxModel, PolicyError
from ducklib.files import read_record
from ducklib.policy_folder import active_set
from protocols import policy_slots
from protocols.policy_manifest import (
    MANIFEST_NAME,
    CommandSpec,
    PolicyEntry,
    PolicyManifest,
    SafeRange,
)
from protocols.policy_slots import MODES, RESERVED_NAMES, SKILL_SLOTS, SLOTS
from protocols.robot import NotLoaded, Slot
from protocols.robot_settings import NO_FILE, PolicySettings
from protocols.services import Layout

ROBOT_MODEL = "microduck"
ROLLER_PICK = "roller:ground_pick"
_ROLLER_PICK_FILE = "roller_crouch.onnx"
_GAITS_OF_MODE = {"walk": ("walk", "stand"), "roller": ("roller",)}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Policy:
    model: OnnxModel
    entry: PolicyEntry


class PolicyRegistry:
    """Loading never raises. What went wrong is in `gait_error`, `why_no_gait` and `fallbacks`."""

    def __init__(self, settings: PolicySettings, layout: Layout) -> None:
        self.policies: dict[str, Policy] = {}
        """By slot, or by name for the extra skills that a manifest lists."""
        self.fallbacks: tuple[str, ...] = ()
        """Errors that leave the robot usable, such as a bad override or a skill's bad file."""
        self.why_no_gait: str | None = None
        self.gait_error: str | None = None
        """Why the gait failed to load. Unlike `why_no_gait`, it stays None when policies are
        switched off or not installed."""
        self._skill_errors: dict[str, str] = {}
        """By file name, why a file that the manifest lists is not loaded as a skill."""
        self.settings = settings
        self._layout = layout
        self._skill_settings = {skill.name: skill for skill in settings.skill}
        self._folder = active_set(settings, layout)
        self._manifests: dict[Path, PolicyManifest] = {}

        self.slots = tuple(self._load_slot(name) for name in SLOTS)
        if settings.mode not in self.policies:
            self._explain_missing_gait()
        for slot in self.slots:
            if slot.error and slot.error not in (self.gait_error or ""):
                instead = f"; using {Path(slot.path).name} instead" if slot.path else ""
                self.fallbacks += (f"{slot.slot}: {slot.error}{instead}",)
        if settings.enabled:
            self._load_extra_skills()
            self._load_owners_skills()
        self.files = {name: policy.model.path.name for name, policy in self.policies.items()}
        self.checksums = {name: policy.model.checksum for name, policy in self.policies.items()}
        named = (SLOTS[name].skill if name in SLOTS else name for name in self.policies)
        self.skills = tuple(name for name in named if name and name != ROLLER_PICK)
        self.not_loaded = tuple(self._list_not_loaded()) if settings.enabled else ()
        self.envelopes = {mode: self._envelope(mode) for mode in MODES}

    def has_mode(self, mode: str) -> bool:
        return mode in MODES and mode in self.policies

    def imu_mismatch(self, imu_model: int | None) -> str | None:
        """Why these policies must not run on a robot whose IMU has this model number, or None."""
        for policy in self.policies.values():
            path = policy.model.path
            for needed in (policy.entry.imu_model, policy.model.imu_model):
                if needed in (None, imu_model):
                    continue
                if needed == SIMULATED_IMU_MODEL:
                    return (
                        f"{path} is a stand-in for the simulator only, and this bus is not the "
                        "simulator's: point [policy] in robotd.toml at the official files"
                    )
                reported = imu_model or "none"
                return f"{path} needs IMU model {needed}, but this robot reports {reported}"
        return None

    def _envelope(self, mode: str) -> Envelope:
        envelope = Envelope()
        for gait in filter(None, map(self.policies.get, _GAITS_OF_MODE[mode])):
            stated = gait.entry.envelope or SafeRange()
            official = OFFICIAL_ENVELOPES.get(gait.model.path.name, SafeRange())
            changes = {key: value for key, value in stated if value is not None}
            envelope = envelope.narrowed_to(official.model_copy(update=changes))
        return envelope

    def _override(self, slot: str) -> str | None:
        """The slot's own key wins over a `[[policy.skill]]` of the same name."""
        written = getattr(self.settings, slot)
        if written is None and slot in SKILL_SLOTS and slot in self._skill_settings:
            written = self._skill_settings[slot].path
        return policy_slots.override(slot, written)

    def _load_slot(self, name: str) -> Slot:
        """Try the owner's file for the slot, and then the stock file."""
        override = self._override(name)
        slot = Slot(slot=name, path=None, origin=None, overridden=override is not None, error=None)
        if override == NO_FILE or not self.settings.enabled:
            return slot
        candidates = []
        if override is not None:
            path = self._folder / override
            candidates.append((policy_slots.origin_of(path, self._layout), path))
        errors = []
        try:
            if stock := self._stock_file(name):
                candidates.append(("official", stock))
        except PolicyError as error:
            errors.append(str(error))
        for origin, path in candidates:
            try:
                self.policies[name] = self._load(path, SLOTS[name].encoding)
                slot = slot.model_copy(update={"path": str(path), "origin": origin})
                break
            except PolicyError as error:
                errors.append(str(error))
        return slot.model_copy(update={"error": "; ".join(dict.fromkeys(errors)) or None})

    def _stock_file(self, name: str) -> Path | None:
        """The slot's `stock_file`, or else a file that the manifest assigns to the slot."""
        usual = SLOTS[name].stock_file
        if usual is None:
            return None
        listed = self._manifest_entries()
        if usual in listed or os.path.lexists(self._folder / usual):
            return self._folder / usual
        return next((self._folder / file for file in listed if listed[file].slot == name), None)

    def _manifest_entries(self) -> dict[str, PolicyEntry]:
        return {
            entry.file: entry
            for entry in self._manifest(self._folder).policies or ()
            if entry.file and "/" not in entry.file and not entry.file.startswith(".")
        }

    def _load_extra_skills(self) -> None:
        try:
            listed = self._manifest_entries()
        except PolicyError:
            return  # The slots have already reported the bad manifest.
        if _ROLLER_PICK_FILE not in listed and os.path.lexists(self._folder / _ROLLER_PICK_FILE):
            listed[_ROLLER_PICK_FILE] = PolicyEntry(
                mode="roller", command=CommandSpec(encoding="phase")
            )
        stock_files = {spec.stock_file for spec in SLOTS.values()}
        for file, entry in listed.items():
            name = entry.name or Path(file).stem
            encoding = entry.encoding or "constant"
            if encoding == "phase" and entry.mode == "roller":
                name = ROLLER_PICK
            if file in stock_files or entry.slot in SLOTS.keys() - {"roller"}:
                continue
            if name != ROLLER_PICK and (cause := _why_no_skill(name, entry)):
                self._skill_errors[file] = cause
                # The kind "perpetual" marks a gait. A gait that no slot uses needs no warning.
                if entry.kind != "perpetual":
                    log.warning("%s is not loaded as a skill: %s", self._folder / file, cause)
                continue
            try:
                self.policies[name] = self._load(self._folder / file, encoding)
            except PolicyError as error:
                self._skill_errors[file] = str(error)
                self.fallbacks += (f"{name}: {error}",)

    def _load_owners_skills(self) -> None:
        for name, skill in self._skill_settings.items():
            if name in SKILL_SLOTS or (
                name in self.policies and name not in SLOTS and not skill.path
            ):
                continue  # It is loaded, and the entry only changes how it is run.
            try:
                if name in RESERVED_NAMES:
                    raise PolicyError("that name is taken: give the skill another")
                if skill.path == NO_FILE:
                    self.policies.pop(name, None)
                    continue
                policy = self._load(self._folder / (skill.path or f"{name}.onnx"), "constant")
                if not (skill.duration or policy.entry.duration_s):
                    raise PolicyError("a new skill needs a duration")
                self.policies[name] = policy
            except PolicyError as error:
                self.fallbacks += (f"{name}: {error}",)

    def _list_not_loaded(self) -> Iterator[NotLoaded]:
        manifest = self._manifests.get(self._folder) or PolicyManifest()
        loaded = {policy.model.path for policy in self.policies.values()}
        for entry in manifest.policies or ():
            file = entry.file or ""
            if file not in self._manifest_entries():
                reason = "its manifest entry must name a file in the manifest's own folder"
                yield NotLoaded(file=file or entry.name or "", reason=reason)
            elif self._folder / file not in loaded:
                yield NotLoaded(file=file, reason=self._why_not_loaded(file, entry))

    def _why_not_loaded(self, file: str, entry: PolicyEntry) -> str:
        if file in self._skill_errors:
            return self._skill_errors[file]
        for slot in self.slots:
            if file == SLOTS[slot.slot].stock_file or entry.slot == slot.slot:
                return slot.error or f"the {slot.slot} slot holds {slot.path or 'nothing'} instead"
        return "a later entry has the same name"

    def _explain_missing_gait(self) -> None:
        mode = self.settings.mode
        error = next(slot.error for slot in self.slots if slot.slot == mode)
        if not self.settings.enabled or self._override(mode) == NO_FILE:
            self.why_no_gait = "policies are switched off under [policy] in robotd.toml"
        elif not os.path.isdir(self._folder):  # noqa: PTH112 (Path.is_dir can raise)
            advice = f'run "robotctl policy install", or put the official files in {self._folder}'
            self.why_no_gait = f"no policies are installed: {advice}"
        else:
            missing = f"{self._folder} has no {SLOTS[mode].stock_file}"
            self.gait_error = f"the {mode} policy cannot be loaded: {error or missing}"
            self.why_no_gait = self.gait_error

    def _load(self, path: Path, encoding: str) -> Policy:
        entry = self._manifest(path.parent).entry(path.name)
        if fault := why_unfit(entry, encoding):
            raise PolicyError(f"{path}: {fault}")
        return Policy(OnnxModel(path), entry)

    def _manifest(self, folder: Path) -> PolicyManifest:
        if folder not in self._manifests:
            try:
                manifest = read_record(PolicyManifest, folder / MANIFEST_NAME)
            except ValueError as error:  # A bad document, or a path with a NUL in it.
                raise PolicyError(str(error)) from None
            self._manifests[folder] = manifest or PolicyManifest()
        return self._manifests[folder]


def why_set_is_unusable(layout: Layout, folder: Path) -> str | None:
    """Load the set in a folder with the stock settings, and return its first fault."""
    registry = PolicyRegistry(PolicySettings(folder=str(folder.absolute())), layout)
    return registry.why_no_gait or next(iter(registry.fallbacks), None)


def why_unfit(entry: PolicyEntry, encoding: str | None = None) -> str | None:
    """Why a policy with this manifest entry cannot run here, or in a slot with this encoding."""
    if entry.model_api is not None and entry.model_api > MODEL_API:
        return f"needs model API {entry.model_api}, but this robotd serves {MODEL_API}"
    for member, claimed, wanted in (
        ("obs_len", entry.obs_len, OBS_LEN),
        ("action_len", entry.action_len, ACTION_LEN),
        ("robot.model", entry.robot and entry.robot.model, ROBOT_MODEL),
        ("command.encoding", entry.encoding, encoding or entry.encoding),
    ):
        if claimed is not None and claimed != wanted:
            return f"its manifest has {member} {claimed!r}, not {wanted!r}"
    return None


def _why_no_skill(name: str, entry: PolicyEntry) -> str | None:
    if entry.kind != "episodic":
        return f"its manifest has kind {entry.kind!r}, not 'episodic'"
    if not entry.duration_s:
        return "its manifest has no duration_s"
    if (encoding := entry.encoding) not in (None, "constant"):
        return f"its manifest has command.encoding {encoding!r}, not 'constant'"
    is_taken = name in RESERVED_NAMES or name in SLOTS
    return f"the name {name!r} is taken: give it another" if is_taken else None
