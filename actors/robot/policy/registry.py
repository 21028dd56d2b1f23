"""The policies that a robot has: which file fills each slot, and why any is empty."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from actors.body.joints import SIMULATED_IMU_MODEL
from actors.robot.policy.command import MODEL_API, Envelope
from actors.robot.policy.observation_layout import ACTION_LEN, OBS_LEN
from actors.robot.policy.onnx_model import OnnxModel, PolicyError
from ducklib.files import read_record
from protocols.policy_manifest import MANIFEST_NAME, PolicyEntry, PolicyManifest
from protocols.robot import Slot
from protocols.robot_settings import PolicySettings
from protocols.services import Layout

ROBOT_MODEL = "microduck"
SIT_TOGGLE = "sit_toggle"
ROLLER_PICK = "roller:ground_pick"

log = logging.getLogger(__name__)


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
MODES = ("walk", "roller")
GAITS = (*MODES, "stand")
# Clients read these in `robot.state.policy`, so no further skill may take one as its name.
_RESERVED = {*SLOTS, SIT_TOGGLE, "sit", "rise", "held", "homing", "rest", "limp_fall", "limp_pose"}


@dataclass(frozen=True)
class Policy:
    network: OnnxModel
    entry: PolicyEntry


class PolicyRegistry:
    """Loading never raises. What went wrong is in `problem`, `fallbacks` and `absent`."""

    def __init__(self, settings: PolicySettings, layout: Layout) -> None:
        self.policies: dict[str, Policy] = {}
        """By slot, or by name for the set's further skills."""
        self.fallbacks: tuple[str, ...] = ()
        """What is wrong but leaves the robot usable: a bad override, or a bad file for a move."""
        self.problem: str | None = None
        """Why the gait that should drive cannot be loaded."""
        self.absent: str | None = None
        """Why there is no gait to load, which is no fault of the software."""
        self._settings = settings
        self._folder = layout.root / settings.folder if settings.folder else layout.policies
        self._manifests: dict[Path, PolicyManifest] = {}

        self.slots = tuple(self._fill(name) for name in SLOTS)
        self._report_slots()
        if settings.enabled:
            self._add_further_skills()
        self.files = {name: policy.network.path.name for name, policy in self.policies.items()}
        self.checksums = {name: each.network.checksum for name, each in self.policies.items()}
        named = (SLOTS[name].skill if name in SLOTS else name for name in self.policies)
        self.skills = tuple(name for name in named if name and name != ROLLER_PICK)
        gaits = (self.policies[name].entry for name in GAITS if name in self.policies)
        self.envelope = Envelope.within(entry.envelope for entry in gaits if entry.envelope)
        self._demands = {
            demand: policy.network.path
            for policy in reversed(self.policies.values())
            for demand in (policy.entry.imu_model, policy.network.imu_model)
            if demand is not None
        }

    def has_mode(self, mode: str) -> bool:
        return mode in MODES and mode in self.policies

    def refusal(self, imu_model: int | None) -> str | None:
        """Why these policies must not drive a robot whose IMU has this model number."""
        for demand, path in self._demands.items():
            if demand == imu_model:
                continue
            if demand == SIMULATED_IMU_MODEL:
                return (
                    f"{path} is a stand-in for the simulator only, and this bus is not the "
                    "simulator's: point [policy] in robotd.toml at the official files"
                )
            return f"{path} needs IMU model {demand}, but this robot reports {imu_model or 'none'}"
        return None

    def _fill(self, name: str) -> Slot:
        override: str | None = getattr(self._settings, name)
        candidates = {} if override is None else {"local": self._folder / override}
        overridden, found, source, errors = override is not None, None, None, []
        if override == "none" or not self._settings.enabled:
            candidates.clear()
        else:
            try:
                if stock := self._stock(name):
                    candidates["stock"] = stock
            except PolicyError as error:
                errors.append(str(error))
        for origin, path in candidates.items():
            try:
                self.policies[name] = self._load(path, SLOTS[name].encoding)
            except PolicyError as error:
                errors.append(str(error))
                continue
            found, source = str(path), origin
            break
        error_text = "; ".join(dict.fromkeys(errors)) or None
        return Slot(slot=name, path=found, origin=source, overridden=overridden, error=error_text)

    def _stock(self, name: str) -> Path | None:
        """The set's file for a slot, if it has one: the usual name, or one that claims the slot."""
        usual = SLOTS[name].stock_file
        if usual is None:
            return None
        listed = self._listed()
        if usual in listed or os.path.lexists(self._folder / usual):
            return self._folder / usual
        claimants = (file for file, entry in listed.items() if entry.slot == name)
        return next((self._folder / file for file in claimants), None)

    def _listed(self) -> dict[str, PolicyEntry]:
        return {
            entry.file: entry
            for entry in self._manifest(self._folder).policies or ()
            if entry.file and "/" not in entry.file and not entry.file.startswith(".")
        }

    def _add_further_skills(self) -> None:
        try:
            listed = self._listed()
        except PolicyError:
            return  # Every slot has already reported it.
        stock_files = {purpose.stock_file for purpose in SLOTS.values()}
        for file, entry in listed.items():
            name, encoding = entry.name or Path(file).stem, _encoding(entry) or "constant"
            if encoding == "phase" and entry.mode == "roller":
                name = ROLLER_PICK
            if file in stock_files or entry.slot in SLOTS.keys() - {"roller"}:
                continue
            if name != ROLLER_PICK and (cause := _why_no_skill(name, entry)):
                if entry.kind != "perpetual":  # A gait, for the owner to name in a slot.
                    log.warning("%s is not loaded as a skill: %s", self._folder / file, cause)
                continue
            try:
                self.policies[name] = self._load(self._folder / file, encoding)
            except PolicyError as error:
                self.fallbacks += (f"{name}: {error}",)

    def _report_slots(self) -> None:
        if self._settings.mode not in self.policies:
            self._explain_missing_gait()
        for slot in self.slots:
            if slot.error and slot.error not in (self.problem or ""):
                instead = f"; using {Path(slot.path).name} instead" if slot.path else ""
                self.fallbacks += (f"{slot.slot}: {slot.error}{instead}",)

    def _explain_missing_gait(self) -> None:
        mode = self._settings.mode
        error = next(slot.error for slot in self.slots if slot.slot == mode)
        if not self._settings.enabled or getattr(self._settings, mode) == "none":
            self.absent = "policies are switched off under [policy] in robotd.toml"
        elif not os.path.isdir(self._folder):  # noqa: PTH112 (Path.is_dir can raise)
            self.absent = f"no policies are installed: put the official files in {self._folder}"
        else:
            missing = f"{self._folder} has no {SLOTS[mode].stock_file}"
            self.problem = f"the {mode} policy cannot be loaded: {error or missing}"

    def _load(self, path: Path, encoding: str) -> Policy:
        entry = self._manifest(path.parent).entry(path.name)
        if entry.model_api is not None and entry.model_api > MODEL_API:
            raise PolicyError(
                f"{path}: needs model API {entry.model_api}, but this robotd serves {MODEL_API}"
            )
        for member, claimed, wanted in (
            ("obs_len", entry.obs_len, OBS_LEN),
            ("action_len", entry.action_len, ACTION_LEN),
            ("robot.model", entry.robot and entry.robot.model, ROBOT_MODEL),
            ("command.encoding", _encoding(entry), encoding),
        ):
            if claimed is not None and claimed != wanted:
                raise PolicyError(f"{path}: its manifest has {member} {claimed!r}, not {wanted!r}")
        return Policy(OnnxModel(path), entry)

    def _manifest(self, folder: Path) -> PolicyManifest:
        if folder not in self._manifests:
            try:
                manifest = read_record(PolicyManifest, folder / MANIFEST_NAME)
            except ValueError as error:  # A bad document, or a path with a NUL in it.
                raise PolicyError(str(error)) from None
            self._manifests[folder] = manifest or PolicyManifest()
        return self._manifests[folder]


def _why_no_skill(name: str, entry: PolicyEntry) -> str | None:
    if entry.kind != "episodic":
        return f"its manifest has kind {entry.kind!r}, not 'episodic'"
    if not entry.duration_s:
        return "its manifest has no duration_s"
    if (encoding := _encoding(entry)) not in (None, "constant"):
        return f"its manifest has command.encoding {encoding!r}, not 'constant'"
    return f"the name {name!r} is taken: give it another" if name in _RESERVED else None


def _encoding(entry: PolicyEntry) -> str | None:
    feed = entry.command
    return feed.encoding if feed and "encoding" in feed.model_fields_set else None
