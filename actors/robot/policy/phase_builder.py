"""Works out how each policy is run: its duration, input twist, action scale and gain.

A key that is set in robotd.toml overrides the policy's manifest, which overrides the default.
The exception is a skill's action scale: if its manifest gives one, that value is always used.
"""

from dataclasses import dataclass, replace
from math import cos, sin, tau
from typing import TypeVar

from actors.robot.policy.command import ZERO
from actors.robot.policy.onnx_model import OnnxModel
from actors.robot.policy.registry import MODES, ROLLER_PICK, Policy
from protocols.base_models import Vector
from protocols.policy_manifest import CommandSpec
from protocols.robot_settings import PolicySettings

KICK_S = 0.5
ROULADE_S = 1.0
SIT_S = 2.0
RISE_S = 1.0
GET_UP_S = 10.0
PICK_PERIOD_S = 4.0
PICK_END_PHASE = 0.7
RECOVERY = ":recovery"
"""The internal skill that `robot.enable` starts when the robot is not standing."""

T = TypeVar("T")


@dataclass(frozen=True)
class SkillPhase:
    """One model, run with fixed parameters. A gait has one phase, and a skill one or more."""

    activity: str
    model: OnnxModel
    scale: float
    gain: int
    voltage_adapt: bool
    ticks: int
    settle_ticks: int
    """How long the gait's command must have been near zero before this phase starts."""
    chains: bool
    """Whether requesting the same skill again, near the end of this phase, repeats the phase."""
    twist: Vector = ZERO
    cycles_per_tick: float | None = None
    """If set, the model is given the cosine and sine of a growing angle in place of `twist`."""

    def twist_at(self, tick: int) -> Vector:
        if self.cycles_per_tick is None:
            return self.twist
        angle = tau * self.cycles_per_tick * tick
        return cos(angle), sin(angle), 0.0


@dataclass(frozen=True)
class PhaseBuilder:
    policies: dict[str, Policy]
    settings: PolicySettings
    hz: float

    def build(self) -> dict[str, tuple[SkillPhase, ...]]:
        """The phases of every gait and skill. The `sitstand` policy runs both `sit` and `rise`."""
        phases: dict[str, tuple[SkillPhase, ...]] = {}
        for name, policy in self.policies.items():
            entry = policy.entry
            if name in MODES:
                scale = self._choose("action_scale", entry.action_scale, self.settings.action_scale)
                phases[name] = (replace(self._phase("walk", policy, 0), scale=scale),)
            elif name == "stand":
                phases[name] = (self._as_standing(self._phase(name, policy, 0), policy),)
            elif name == "sitstand":
                sit = self._phase("sit", policy, 2 * entry.ramp_s if entry.ramp_s else SIT_S)
                rise = self._phase("rise", policy, entry.unwind_s or RISE_S)
                phases["sit"] = (replace(sit, twist=(1.0, 0.0, 0.0)),)
                phases["rise"] = (replace(rise, settle_ticks=0),)
            elif name in ("ground_pick", ROLLER_PICK):
                phases[name] = (self._ground_pick(policy),)
            else:
                phases[name] = self._skill(name, policy)
        if "get_up" in phases:
            phases[RECOVERY] = tuple(replace(each, settle_ticks=0) for each in phases["get_up"])
        elif "sit" in phases:  # Take the sitting pose first, because `rise` starts from it.
            sit_first = replace(phases["sit"][0], activity="rise", settle_ticks=0)
            phases[RECOVERY] = (sit_first, *phases["rise"])
        return phases

    def _ground_pick(self, policy: Policy) -> SkillPhase:
        feed = policy.entry.command or CommandSpec()
        period_s = self.settings.ground_pick_period or feed.period_s or PICK_PERIOD_S
        phase = self._phase("ground_pick", policy, period_s * (feed.end_phase or PICK_END_PHASE))
        return replace(phase, cycles_per_tick=1 / (period_s * self.hz))

    def _skill(self, name: str, policy: Policy) -> tuple[SkillPhase, ...]:
        entry = policy.entry
        settings = self.settings
        if name in ("kick_left", "kick_right"):
            phase = self._phase(name, policy, settings.kick_duration or entry.duration_s or KICK_S)
            if entry.action_scale is None:
                as_walking = replace(phase, scale=settings.action_scale)
                phase = self._as_standing(phase, policy) if "stand" in self.policies else as_walking
        elif name == "roulade":
            seconds = settings.roulade_duration or entry.duration_s or ROULADE_S
            phase = replace(self._phase(name, policy, seconds), chains=entry.chain is not False)
        else:
            phase = self._phase(name, policy, entry.duration_s or GET_UP_S)
        if not entry.unwind_s:
            return (phase,)
        unwind = replace(
            phase,
            activity=f"{name}:unwind",
            ticks=self._ticks(entry.unwind_s),
            twist=(entry.command or CommandSpec()).idle,
            settle_ticks=0,
            chains=False,
        )
        return phase, unwind

    def _phase(self, activity: str, policy: Policy, seconds: float) -> SkillPhase:
        entry = policy.entry
        adapt = self._choose("voltage_adapt", entry.voltage_adapt, self.settings.voltage_adapt)
        return SkillPhase(
            activity,
            policy.model,
            scale=entry.action_scale or 1.0,
            gain=self._choose("gain", entry.gain, self.settings.gain),
            voltage_adapt=adapt,
            ticks=self._ticks(seconds),
            settle_ticks=round((entry.settle_s or 0) * self.hz),
            chains=bool(entry.chain),
        )

    def _as_standing(self, phase: SkillPhase, policy: Policy) -> SkillPhase:
        setting = self.settings.standing_action_scale
        scale = self._choose("standing_action_scale", policy.entry.action_scale, setting)
        gain = round(phase.gain * self.settings.standing_gain_ratio)
        return replace(phase, scale=scale, gain=gain)

    def _choose(self, key: str, in_manifest: T | None, setting: T) -> T:
        owner_set_it = key in self.settings.model_fields_set
        return setting if owner_set_it or in_manifest is None else in_manifest

    def _ticks(self, seconds: float) -> int:
        return max(1, round(seconds * self.hz))
