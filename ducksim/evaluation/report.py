"""The results of an evaluation. `robotctl policy eval --json` prints an `EvaluationReport`."""

from pydantic import computed_field

from ducksim.evaluation import axes
from protocols.base_models import Result, Vector
from protocols.policy_manifest import SafeRange

STILL_BELOW_M_S = 0.005
STILL_BELOW_RAD_S = 0.02
STEPPING_ABOVE_RAD_S = 0.2


class TrialResult(Result):
    volts: float
    failure: str | None = None
    """Why the trial ended early, such as "fell"."""


class AxisResponse(TrialResult):
    """What the duck did with a steady command on one axis."""

    axis: str
    asked: float
    clipped_to: float | None = None
    """What robotd gave the network, if that is not what was asked."""
    achieved: float | None = None
    twist: Vector | None = None
    """For a speed, all of vx, vy and vyaw. The other two are drift."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def followed(self) -> bool:
        share = axes.SPEED_TOLERANCE if self.axis in axes.TWIST else axes.POSTURE_TOLERANCE
        allowed = max(share * abs(self.asked), axes.AXES[self.axis].tolerance)
        return self.achieved is not None and abs(self.achieved - self.asked) <= allowed

    @computed_field  # type: ignore[prop-decorator]
    @property
    def in_target(self) -> bool:
        low, high = axes.AXES[self.axis].target
        return low <= self.asked <= high


class StillnessResult(TrialResult):
    after_walking: bool
    drift_m_s: float = 0.0
    turn_rad_s: float = 0.0
    joints_rad_s: float = 0.0
    """The RMS speed of the joints, which shows a duck that steps on the spot."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def still(self) -> bool:
        stays = self.drift_m_s < STILL_BELOW_M_S and self.turn_rad_s < STILL_BELOW_RAD_S
        return not self.failure and stays and self.joints_rad_s < STEPPING_ABOVE_RAD_S


class DeadBandResult(TrialResult):
    axis: str
    tried_up_to: float
    """Its sign is the direction."""
    starts_at: float | None = None
    stops_below: float | None = None


class Fall(TrialResult):
    at_s: float
    command: dict[str, float]


class ShoveResult(TrialResult):
    speed_m_s: float
    walking: bool
    towards_deg: float
    """0 pushes the duck forward, and 90 to its left."""


class EvaluationReport(Result):
    file: str
    seed: int
    volts: tuple[float, ...]
    envelope: SafeRange | None
    """The one in force for the stillness, the random commands and the shoves."""
    envelope_share: float | None
    """If the envelope is newly measured: its share of the range that worked one axis at a time."""
    speeds: list[AxisResponse]
    dead_bands: list[DeadBandResult]
    postures: list[AxisResponse]
    walking_vx: float
    """The command of a duck that is shoved or stopped while it walks."""
    stillness: list[StillnessResult]
    minutes: float
    falls: list[Fall]
    shoves: list[ShoveResult]
