"""The model of `manifest.json`, which describes the policy files beside it (Microduck schema 2).

A manifest for several files has an entry for each under `policies`. A manifest for a single file
has that entry's keys at the top level. Unknown keys are ignored, because publishers add their own.
The exception is `envelope`, in which an unknown key is an error.
"""

from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from protocols.base_models import Model, Positive, Section, Vector
from protocols.dead_band import DeadBand
from protocols.robot_settings import Gain

MANIFEST_NAME = "manifest.json"
MAX_POLICY_BYTES = 64 * 1024 * 1024
IMU_MODEL_KEY = "imu_model"
"""The key in an ONNX file's metadata that means the same as `PolicyEntry.imu_model`. It still
applies if the file is copied without its manifest."""

Seconds = Annotated[float, Field(ge=0, le=600)]
Range = tuple[float, float]
Keyword = Annotated[str, AfterValidator(lambda word: word.strip().lower())]
"""A word that is converted to lower case. Any word passes validation, so "Episodic" would otherwise
be accepted and then fail to match "episodic"."""


class ManifestModel(Model):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, protected_namespaces=())


class SafeRange(Section):
    """The lowest and highest value of each command that a gait stays upright with."""

    vx: Range | None = None
    vy: Range | None = None
    vyaw: Range | None = None
    neck_pitch: Range | None = None
    head_pitch: Range | None = None
    head_yaw: Range | None = None
    head_roll: Range | None = None
    head_slew: Positive | None = None
    poses: bool = True
    dead_band: DeadBand | None = None

    @model_validator(mode="after")
    def _allows_standing_still(self) -> Self:
        for name, value in self:
            if isinstance(value, tuple) and not value[0] <= 0 <= value[1]:
                raise ValueError(f"{name} must be [lowest, highest], with 0 between them")
        return self


class RobotSpec(ManifestModel):
    model: str | None = None


class CommandSpec(ManifestModel):
    """What a skill's policy receives in place of the velocity command in its observation."""

    encoding: Keyword = "constant"
    idle: Vector = (0.0, 0.0, 0.0)
    period_s: Annotated[Seconds, Field(gt=0)] | None = None
    end_phase: Annotated[float, Field(gt=0, le=1)] | None = None


class PolicyEntry(ManifestModel):
    """Describes one policy file."""

    file: str | None = None
    name: str | None = None
    kind: Keyword | None = None
    slot: Keyword | None = None
    mode: Keyword = "walk"
    model_api: int | None = None
    obs_len: int | None = None
    action_len: int | None = None
    robot: RobotSpec | None = None
    duration_s: Seconds | None = None
    unwind_s: Seconds | None = None
    ramp_s: Seconds | None = None
    chain: bool | None = None
    action_scale: Positive | None = None
    command: CommandSpec | None = None

    # The rest are this project's additions to the schema.
    gain: Gain | None = None
    voltage_adapt: bool | None = None
    settle_s: Seconds | None = None
    """How long the robot must have stood still before this skill starts."""
    folds: bool | None = None
    """For `sitstand`: whether the robot can fold from its seated pose into the rest pose. If not,
    torque is cut in the seated pose."""
    envelope: SafeRange | None = None
    imu_model: int | None = None
    """The model number of the only IMU that this policy may run with."""

    @property
    def sit_s(self) -> float | None:
        return 2 * self.ramp_s if self.ramp_s and self._predates_folds else self.ramp_s

    @property
    def can_fold(self) -> bool:
        return self.folds is not False and not self._predates_folds

    @property
    def _predates_folds(self) -> bool:
        """Whether the entry has this project's other additions, but not `folds`.

        It was then written for a release that never folded, and took twice `ramp_s` to sit.
        """
        return self.folds is None and (self.settle_s, self.imu_model) != (None, None)

    @property
    def encoding(self) -> str | None:
        """The command encoding, if the manifest states or implies one."""
        if self.command and "encoding" in self.command.model_fields_set:
            return self.command.encoding
        return "phase" if self.command and self.command.period_s else None


_INHERITED = (
    "model_api",
    "obs_len",
    "action_len",
    "robot",
    "gain",
    "voltage_adapt",
    "envelope",
    "imu_model",
)


class PolicyManifest(PolicyEntry):
    schema_version: int | None = None
    policies: tuple[PolicyEntry, ...] | None = None

    def entry(self, file: str) -> PolicyEntry:
        """The entry for `file`. Each `_INHERITED` key that it omits takes the top-level value."""
        if self.policies is None:
            return self
        own = next((entry for entry in self.policies if entry.file == file), PolicyEntry())
        missing = {name for name, value in own if name in _INHERITED and value is None}
        return own.model_copy(update={name: value for name, value in self if name in missing})
