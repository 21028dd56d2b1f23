"""`manifest.json` beside policy files, in upstream's schema 2.

A set lists its files under `policies`. A lone policy has the same members at the top level.
Publishers add members freely, so unknown ones are ignored, except inside those that are ours.
"""

from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from protocols.models import Model, Section, Vector
from protocols.robot_settings import Gain, Positive

MANIFEST_NAME = "manifest.json"
IMU_MODEL_KEY = "imu_model"
"""In an ONNX file's own metadata: the same demand as `imu_model`, which survives copying."""

Seconds = Annotated[float, Field(ge=0, le=600)]
Range = tuple[float, float]
Keyword = Annotated[str, AfterValidator(lambda word: word.strip().lower())]
"""One of an open set, so "Episodic" would pass for a new word, and its skill be left out."""


class Claims(Model):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, protected_namespaces=())


class SafeRange(Section):
    """Ours: the lowest and highest of each command that a gait stays upright with."""

    vx: Range | None = None
    vy: Range | None = None
    vyaw: Range | None = None
    neck_pitch: Range | None = None
    head_pitch: Range | None = None
    head_yaw: Range | None = None
    head_roll: Range | None = None
    head_slew: Positive | None = None
    poses: bool = True

    @model_validator(mode="after")
    def _allows_standing_still(self) -> Self:
        for name, value in self:
            if isinstance(value, tuple) and not value[0] <= 0 <= value[1]:
                raise ValueError(f"{name} must be [lowest, highest], with 0 between them")
        return self


class Body(Claims):
    model: str | None = None


class Feed(Claims):
    """What a policy is given in place of a twist."""

    encoding: Keyword = "constant"
    idle: Vector = (0.0, 0.0, 0.0)
    period_s: Annotated[Seconds, Field(gt=0)] | None = None
    end_phase: Annotated[float, Field(gt=0, le=1)] | None = None


class PolicyEntry(Claims):
    """One policy. A member that is absent claims nothing."""

    file: str | None = None
    name: str | None = None
    kind: Keyword | None = None
    slot: Keyword | None = None
    mode: Keyword = "walk"
    model_api: int | None = None
    obs_len: int | None = None
    action_len: int | None = None
    robot: Body | None = None
    duration_s: Seconds | None = None
    unwind_s: Seconds | None = None
    ramp_s: Seconds | None = None
    chain: bool | None = None
    action_scale: Positive | None = None
    command: Feed | None = None

    # The rest are ours.
    gain: Gain | None = None
    voltage_adapt: bool | None = None
    settle_s: Seconds | None = None
    """How long the robot must have stood still before this move starts."""
    envelope: SafeRange | None = None
    imu_model: int | None = None
    """The model number of the only IMU that this policy may run with."""


_SET_WIDE = (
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
        """What is claimed of this file, with what the set claims of all of them."""
        if self.policies is None:
            return self
        own = next((entry for entry in self.policies if entry.file == file), PolicyEntry())
        inherited = {name: getattr(self, name) for name in _SET_WIDE if getattr(own, name) is None}
        return own.model_copy(update=inherited)
