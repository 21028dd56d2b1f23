"""How each policy is run: for how long, fed what, and how hard. Settings win over a manifest."""

from dataclasses import dataclass, replace
from math import cos, sin, tau
from typing import TypeVar

from actors.robot.policy.onnx_model import OnnxModel
from actors.robot.policy.registry import GAITS, ROLLER_PICK, Policy
from protocols.models import Vector
from protocols.policy_manifest import Feed
from protocols.robot_settings import PolicySettings

KICK_S, ROULADE_S, SIT_S, RISE_S, GET_UP_S = 0.5, 1.0, 2.0, 1.0, 10.0
PICK_PERIOD_S, PICK_END_PHASE = 4.0, 0.7
RECOVERY = ":recovery"
"""The move that `robot.enable` makes when the robot is not standing."""

T = TypeVar("T")


@dataclass(frozen=True)
class SkillPhase:
    """One network, driving in one way. A move is one or more of these in a row."""

    activity: str
    network: OnnxModel
    scale: float
    gain: int
    voltage_adapt: bool
    ticks: int = 0
    settle_ticks: int = 0
    twist: Vector = (0.0, 0.0, 0.0)
    phase_per_tick: float | None = None
    chains: bool = False

    def twist_at(self, tick: int) -> Vector:
        if self.phase_per_tick is None:
            return self.twist
        angle = tau * self.phase_per_tick * tick
        return cos(angle), sin(angle), 0.0


def stage_all(
    policies: dict[str, Policy], settings: PolicySettings, hz: float
) -> dict[str, tuple[SkillPhase, ...]]:
    """Every gait and move by name, with `sit` and `rise` for the one that does both."""
    director = _PhaseBuilder(settings, hz, "stand" in policies)
    moves: dict[str, tuple[SkillPhase, ...]] = {}
    for name, policy in policies.items():
        if name in GAITS:
            moves[name] = (director.gait(name, policy),)
        elif name == "sitstand":
            moves["sit"], moves["rise"] = ((stage,) for stage in director.sit_and_rise(policy))
        elif name in ("ground_pick", ROLLER_PICK):
            moves[name] = (director.pick(policy),)
        else:
            moves[name] = director.skill(name, policy)
    if "get_up" in moves:
        moves[RECOVERY] = tuple(replace(stage, settle_ticks=0) for stage in moves["get_up"])
    elif "sit" in moves:
        gathering = replace(moves["sit"][0], activity="rise", settle_ticks=0)
        moves[RECOVERY] = (gathering, *moves["rise"])
    return moves


@dataclass(frozen=True)
class _PhaseBuilder:
    settings: PolicySettings
    hz: float
    has_stand: bool

    def gait(self, name: str, policy: Policy) -> SkillPhase:
        if name == "stand":
            return self._standing(self._stage("stand", policy, 0), policy)
        scale = self._chosen("action_scale", policy.entry.action_scale, self.settings.action_scale)
        return replace(self._stage("walk", policy, 0), scale=scale)

    def sit_and_rise(self, policy: Policy) -> tuple[SkillPhase, SkillPhase]:
        entry = policy.entry
        sit = self._stage("sit", policy, 2 * entry.ramp_s if entry.ramp_s else SIT_S)
        rise = self._stage("rise", policy, entry.unwind_s or RISE_S)
        return replace(sit, twist=(1.0, 0.0, 0.0)), replace(rise, settle_ticks=0)

    def pick(self, policy: Policy) -> SkillPhase:
        feed = policy.entry.command or Feed()
        period_s = self.settings.ground_pick_period or feed.period_s or PICK_PERIOD_S
        stage = self._stage("ground_pick", policy, period_s * (feed.end_phase or PICK_END_PHASE))
        return replace(stage, phase_per_tick=1 / (period_s * self.hz))

    def skill(self, name: str, policy: Policy) -> tuple[SkillPhase, ...]:
        entry, settings = policy.entry, self.settings
        if name in ("kick_left", "kick_right"):
            stage = self._stage(name, policy, settings.kick_duration or entry.duration_s or KICK_S)
            if entry.action_scale is None:
                walking = replace(stage, scale=settings.action_scale)
                stage = self._standing(stage, policy) if self.has_stand else walking
        elif name == "roulade":
            seconds = settings.roulade_duration or entry.duration_s or ROULADE_S
            stage = replace(self._stage(name, policy, seconds), chains=entry.chain is not False)
        else:
            stage = self._stage(name, policy, entry.duration_s or GET_UP_S)
        if not entry.unwind_s:
            return (stage,)
        unwind = replace(
            stage,
            activity=f"{name}:unwind",
            ticks=self._ticks(entry.unwind_s),
            twist=(entry.command or Feed()).idle,
            settle_ticks=0,
            chains=False,
        )
        return stage, unwind

    def _stage(self, activity: str, policy: Policy, seconds: float) -> SkillPhase:
        entry = policy.entry
        return SkillPhase(
            activity,
            policy.network,
            scale=entry.action_scale or 1.0,
            gain=self._chosen("gain", entry.gain, self.settings.gain),
            voltage_adapt=self._chosen(
                "voltage_adapt", entry.voltage_adapt, self.settings.voltage_adapt
            ),
            ticks=self._ticks(seconds),
            settle_ticks=round((entry.settle_s or 0) * self.hz),
            chains=bool(entry.chain),
        )

    def _standing(self, stage: SkillPhase, policy: Policy) -> SkillPhase:
        settings = self.settings
        scale = self._chosen(
            "standing_action_scale", policy.entry.action_scale, settings.standing_action_scale
        )
        return replace(stage, scale=scale, gain=round(stage.gain * settings.standing_gain_ratio))

    def _chosen(self, key: str, claimed: T | None, setting: T) -> T:
        return setting if claimed is None or key in self.settings.model_fields_set else claimed

    def _ticks(self, seconds: float) -> int:
        return max(1, round(seconds * self.hz))
