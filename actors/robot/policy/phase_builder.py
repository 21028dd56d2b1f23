"""Works out how each policy is run: its duration, input twist, action scale and gain.

A key that is set in robotd.toml overrides the policy's manifest, which overrides the default.
The gaits' action scales are only a default for a skill, so they do not override its manifest.
"""

from dataclasses import dataclass, replace
from math import cos, hypot, sin, tau
from typing import TypeVar

from actors.robot.policy.command import ZERO
from actors.robot.policy.onnx_model import OnnxModel
from actors.robot.policy.registry import ROLLER_PICK, Policy
from protocols.base_models import Vector
from protocols.policy_choice import ListedSkill, Skill
from protocols.policy_manifest import CommandSpec
from protocols.policy_slots import GAITS, MODES
from protocols.robot_settings import PolicySettings, SkillSettings

STAND_BELOW = 0.05
"""In walk mode, the `stand` policy (if loaded) runs while the twist's norm is at most this."""
SIT_S = 2.0
RISE_S = 1.0
ROLLER_SCALE = 0.8
PICK_PERIOD_S = 4.0
ROLLER_PICK_PERIOD_S = 3.0
PICK_END_PHASE = 0.7
RECOVERY = ":recovery"
"""The internal skill that `robot.enable` starts when the robot is not standing."""
GET_UP_BY_GAIT = {mode: f":get_up:{mode}" for mode in MODES}
"""For each mode, the internal skill in which its gait gets up from the floor, at a zero twist."""
_SKILL_S = {"kick_left": 0.5, "kick_right": 0.5, "roulade": 1.0, "get_up": 10.0}
_NOT_TIMED = (*GAITS, "sitstand", "ground_pick", ROLLER_PICK, "get_up")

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
    walks: bool = False
    """Whether `twist` may be a velocity, so that the limits on twists apply to it."""
    follows_head: bool = False
    """Whether the model is given the driver's head and body commands."""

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
    get_up_by_gait_s: float = 3.0

    def build(self) -> dict[str, tuple[SkillPhase, ...]]:
        """The phases of every gait and skill. The `sitstand` policy runs both `sit` and `rise`."""
        phases: dict[str, tuple[SkillPhase, ...]] = {}
        for name, policy in self.policies.items():
            if name in MODES:
                scale = self._gait_scale(name)
                gait = replace(self._phase("walk", policy, self.get_up_by_gait_s), scale=scale)
                phases[name] = (gait,)
                phases[GET_UP_BY_GAIT[name]] = (replace(gait, activity="get_up", settle_ticks=0),)
            elif name == "stand":
                phases[name] = (self._stand(policy),)
            elif name == "sitstand":
                phases["sit"], phases["rise"] = ((each,) for each in self._sit_and_rise(policy))
            elif name in ("ground_pick", ROLLER_PICK):
                phases[name] = (self._ground_pick(policy, rolling=name == ROLLER_PICK),)
            else:
                phases[name] = self._skill(self._describe(name), policy)
        if "get_up" in phases:
            phases[RECOVERY] = tuple(replace(each, settle_ticks=0) for each in phases["get_up"])
        elif "sit" in phases:  # Take the sitting pose first, because `rise` starts from it.
            sit_first = replace(phases["sit"][0], activity="rise", settle_ticks=0)
            phases[RECOVERY] = (sit_first, *phases["rise"])
        return phases

    def timed_skills(self) -> tuple[ListedSkill, ...]:
        """The skills that `robot.setSkill` can change."""
        return tuple(self._describe(name) for name in self.policies if name not in _NOT_TIMED)

    def _gait_scale(self, mode: str) -> float:
        gait = self.policies.get(mode)
        in_manifest = gait.entry.action_scale if gait else None
        in_manifest = in_manifest or (ROLLER_SCALE if mode == "roller" else None)
        return self._choose("action_scale", in_manifest, self.settings.action_scale)

    def _stand(self, policy: Policy) -> SkillPhase:
        phase = self._phase("stand", policy, 0)
        setting = self.settings.standing_action_scale
        scale = self._choose("standing_action_scale", policy.entry.action_scale, setting)
        return replace(phase, scale=scale, gain=self._standing_gain(phase.gain))

    def _sit_and_rise(self, policy: Policy) -> tuple[SkillPhase, SkillPhase]:
        entry = policy.entry
        # A policy that asks for stillness before it starts would be upset by a moving head.
        sit = replace(
            self._phase("sit", policy, entry.sit_s or SIT_S), follows_head=not entry.settle_s
        )
        rise = replace(
            sit,
            activity="rise",
            ticks=self._ticks(entry.unwind_s or RISE_S),
            settle_ticks=0,
            gain=self._standing_gain(sit.gain) if "stand" in self.policies else sit.gain,
        )
        return replace(sit, twist=(1.0, 0.0, 0.0)), rise

    def _ground_pick(self, policy: Policy, *, rolling: bool) -> SkillPhase:
        settings = self.settings
        command = policy.entry.command or CommandSpec()
        usual_period_s, usual_scale = (
            (ROLLER_PICK_PERIOD_S, ROLLER_SCALE) if rolling else (PICK_PERIOD_S, 1.0)
        )
        period_s = settings.ground_pick_period or command.period_s or usual_period_s
        phase = self._phase("ground_pick", policy, period_s * (command.end_phase or PICK_END_PHASE))
        return replace(
            phase,
            scale=settings.ground_pick_action_scale or policy.entry.action_scale or usual_scale,
            gain=round(phase.gain * settings.ground_pick_gain_ratio),
            cycles_per_tick=1 / (period_s * self.hz),
        )

    def _describe(self, name: str) -> ListedSkill:
        """The skill as the manifest has it, with each key that the settings give in its place."""
        settings = self.settings
        policy = self.policies[name]
        entry = policy.entry
        own = next((each for each in reversed(settings.skill) if each.name == name), None)
        keys = own or SkillSettings(name="unset")
        older_key = {
            "kick_left": settings.kick_duration,
            "kick_right": settings.kick_duration,
            "roulade": settings.roulade_duration,
        }
        chains = name == "roulade" if entry.chain is None else entry.chain
        written = keys.model_fields_set
        return ListedSkill(
            name=name[:64],
            path=str(policy.model.path),
            duration=keys.duration or older_key.get(name) or entry.duration_s or _SKILL_S[name],
            command=keys.command,
            unwind=keys.unwind if "unwind" in written else (entry.command or CommandSpec()).idle,
            unwind_s=keys.unwind_s if "unwind_s" in written else entry.unwind_s or 0.0,
            chain=keys.chain if "chain" in written else chains,
            action_scale=keys.params.action_scale or entry.action_scale,
            gain_ratio=keys.params.gain_ratio,
            overridden=own is not None,
        )

    def _skill(self, skill: Skill, policy: Policy) -> tuple[SkillPhase, ...]:
        def phase_with(activity: str, seconds: float, twist: Vector) -> SkillPhase:
            phase = self._phase(activity, policy, seconds)
            if skill.name == "get_up":
                scale, gain_ratio = 1.0, 1.0
            elif "stand" in self.policies and hypot(*twist) <= STAND_BELOW:
                scale = self.settings.standing_action_scale
                gain_ratio = self.settings.standing_gain_ratio
            else:
                scale, gain_ratio = self._gait_scale("walk"), 1.0
            return replace(
                phase,
                scale=skill.action_scale or scale,
                gain=round(phase.gain * (skill.gain_ratio or gain_ratio)),
                twist=twist,
                walks=any(twist),
            )

        main = phase_with(skill.name, skill.duration or 0, skill.command or ZERO)
        main = replace(main, chains=bool(skill.chain))
        if not skill.unwind_s:
            return (main,)
        unwind = phase_with(f"{skill.name}:unwind", skill.unwind_s, skill.unwind or ZERO)
        return main, replace(unwind, settle_ticks=0, chains=False)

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
            chains=False,
        )

    def _standing_gain(self, gain: int) -> int:
        return round(gain * self.settings.standing_gain_ratio)

    def _choose(self, key: str, in_manifest: T | None, setting: T) -> T:
        owner_set_it = key in self.settings.model_fields_set
        return setting if owner_set_it or in_manifest is None else in_manifest

    def _ticks(self, seconds: float) -> int:
        return max(1, round(seconds * self.hz))
