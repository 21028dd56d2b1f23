"""Chooses the policy that runs at each tick: the gait, or a phase of the current skill.

A gait runs continuously, as walking does. A skill runs for a set time, as a kick does.
Skills are timed in ticks, not by the clock, so that a replay gives the same result.
"""

from dataclasses import dataclass, field
from math import hypot
from typing import NamedTuple

from actors.robot.arbiter import CommandRefusedError
from actors.robot.bus_data import BusSample
from actors.robot.policy import posture_detection
from actors.robot.policy.command import ZERO, PolicyCommand
from actors.robot.policy.inference import Inference, InferenceState
from actors.robot.policy.phase_builder import (
    GET_UP_BY_GAIT,
    RECOVERY,
    STAND_BELOW,
    PhaseBuilder,
    SkillPhase,
)
from actors.robot.policy.registry import ROLLER_PICK, PolicyRegistry
from protocols.base_models import Vector
from protocols.policy_slots import SIT_TOGGLE, SLOTS
from protocols.robot import Refusal
from protocols.robot_settings import MAX_SKILL_TWIST_S

STILL_BELOW = 0.002
CHAIN_WITHIN_S = 0.15
"""A repeatable skill runs again if it is requested this close to its end."""
MIN_FADE_S = 0.3
"""The shortest time in which the driver's command fades out before a skill, or in after it."""
FINISH_WITHIN_S = 4.0
"""After a stop, or when the robot must sit, a longer skill goes on to its unwind in this time."""
STEADY_FOR_S = 0.3
"""Getting up ends early once the robot has stood steadily for this long."""

_STANDARD_SKILLS = {spec.skill for spec in SLOTS.values()}


class PhaseRef(NamedTuple):
    skill: str
    number: int


@dataclass
class RunnerState:
    mode: str
    gait_activity: str = "walk"
    queue: list[PhaseRef] = field(default_factory=list)
    """The skill phases still to run, the current one first."""
    underway: bool = False
    """Whether the first skill in the queue has begun, and so must be finished."""
    phase_ticks: int = 0
    sat_down: bool = False
    command_blend: float = 1.0
    """The fraction of the driver's command that reaches the gait."""
    still_ticks: int = 0
    steady_ticks: int = 0
    seated_ticks: int = 0
    """How long the robot has sat since the `sit` skill ended."""
    twist_ticks_left: int = 0
    """How much longer the current skill may have its own twist. A stop makes this zero."""
    inference: InferenceState = field(default_factory=InferenceState)
    recurrent_state: tuple[str, list[float]] | None = None
    """The name of the skill or gait that ran last, and the recurrent state of its network."""

    @property
    def seated(self) -> bool:
        """Sitting, or on the way down."""
        return self.queue[0].skill == "sit" if self.queue else self.sat_down


class PolicyRunner:
    """Runs gaits and skills. The caller must not call `step` unless `state.mode` has a gait."""

    def __init__(
        self,
        registry: PolicyRegistry,
        hz: float,
        state: RunnerState | None = None,
        get_up_by_gait_s: float = 3.0,
    ) -> None:
        settings = registry.settings
        self.state = state or RunnerState(settings.mode)
        self._registry = registry
        self._hz = hz
        builder = PhaseBuilder(registry.policies, settings, hz, get_up_by_gait_s)
        self._phases = builder.build()
        self.timed_skills = builder.timed_skills()
        self._inference = Inference(settings, self.state.inference)
        for ref in self.state.queue:
            self._phase(ref)  # Raises if the state names a skill that is not loaded.
        if self.state.recurrent_state:
            name, values = self.state.recurrent_state
            self._inference.last_model = self._phases[name][0].model
            self._inference.last_model.recurrent_state = values

    def store_recurrent_state(self) -> None:
        """Copy the last model's recurrent state into `state`. Copying is too slow for each tick."""
        model = self._inference.last_model
        names = (name for name, phases in self._phases.items() if phases[0].model is model)
        self.state.recurrent_state = (next(names), model.recurrent_state) if model else None

    @property
    def activity(self) -> str:
        if self.state.queue:
            return self._phase(self.state.queue[0]).activity
        return "sit" if self.state.sat_down else self.state.gait_activity

    @property
    def busy(self) -> bool:
        return bool(self.state.queue)

    @property
    def can_rise(self) -> bool:
        return RECOVERY in self._phases

    @property
    def folds(self) -> bool:
        """Whether a ramp from the seat reaches the rest pose. Ask only while the robot sits."""
        return self._registry.policies["sitstand"].entry.can_fold

    @property
    def getting_up(self) -> bool:
        return self.busy and self.activity == "get_up"

    @property
    def skill_twist(self) -> Vector | None:
        """The velocity that the current skill asks for, or None if it has none of its own."""
        state = self.state
        if not (state.queue and (phase := self._phase(state.queue[0])).walks):
            return None
        return phase.twist if state.twist_ticks_left else ZERO

    @property
    def running_policies(self) -> tuple[str, ...]:
        """The slots that may drive the robot until its next skill."""
        return ("sitstand",) if self.state.sat_down else (self.state.mode, "stand")

    def has_twist(self, skill: str) -> bool:
        return any(phase.walks for phase in self._phases.get(skill, ()))

    def begin(self, sample: BusSample, *, seated: bool = False) -> None:
        """Take control of a robot that is standing or sitting."""
        state = self.state
        state.queue.clear()
        state.underway = False
        state.phase_ticks = 0
        state.sat_down = seated and "sit" in self._phases
        state.command_blend = 1.0
        state.still_ticks = 0
        state.steady_ticks = 0
        state.seated_ticks = 0
        self.reset(sample)

    def finish_sitting(self) -> None:
        """Run the whole of a sit that a crash cut short. Call it after `begin`."""
        if self.state.sat_down:
            self._enqueue("sit")
            self.state.underway = True

    def reset(self, sample: BusSample) -> None:
        """Restart inference from the pose in `sample`, after the policy has been paused.

        A gait's recurrent state is cleared. A skill's is kept, as it holds the skill's progress.
        """
        self._inference.restart_from(sample)
        if not self.busy:
            self._inference.last_model = None

    def recover(self, sample: BusSample, *, at_home: bool = False) -> bool:
        """Start to stand up. False if the robot already stands, or no policy can raise it.

        A gait raises a lying robot only from the home pose, in which its training begins.
        """
        has_own_policy = "get_up" in self._phases
        if posture_detection.is_standing(sample):
            return False
        if posture_detection.is_lying(sample) and not has_own_policy:
            skill = GET_UP_BY_GAIT[self.state.mode] if at_home else None
        else:
            skill = RECOVERY if self.can_rise else None
        if skill is None:
            return False
        self.begin(sample)
        self._enqueue(skill)
        if skill == RECOVERY and not has_own_policy:
            self._inference.assume_pose_was_commanded(sample, self._phases[skill][0].scale)
        self.state.underway = True  # Not cancellable: the gait cannot start until the robot is up.
        return True

    def start(self, skill: str) -> None:
        """Start a skill, or raise CommandRefusedError."""
        available = self._registry.skills
        if skill not in available:
            cause = "no policy is loaded for" if skill in _STANDARD_SKILLS else "there is no skill"
            reason = f"{cause} {skill!r}: this robot has {', '.join(available) or 'none'}"
            raise CommandRefusedError(Refusal.UNSUPPORTED, reason)
        if self.busy:
            if self._chain(skill):
                return
            reason = f"busy with {self.activity}: wait for it to end"
            raise CommandRefusedError(Refusal.BUSY, reason)
        if skill == SIT_TOGGLE:
            skill = "rise" if self.state.sat_down else "sit"
        elif self.state.sat_down:
            raise CommandRefusedError(Refusal.SEATED, f"the robot is seated: do {SIT_TOGGLE} first")
        elif skill == "ground_pick" and self.state.mode == "roller":
            skill = ROLLER_PICK
        if skill not in self._phases:
            reason = "no policy is loaded for 'ground_pick' in roller mode"
            raise CommandRefusedError(Refusal.UNSUPPORTED, reason)
        self._enqueue(skill)
        self.state.twist_ticks_left = round(MAX_SKILL_TWIST_S * self._hz)

    def cancel_twist(self) -> None:
        self.state.twist_ticks_left = 0

    def cancel_pending(self) -> None:
        """Drop only skills that have not begun, as stopping mid-skill could topple the robot."""
        state = self.state
        self.cancel_twist()
        if not state.underway:
            state.queue.clear()
            return
        if self._repeat_is_queued():
            del state.queue[1]
        if any(skill.name == state.queue[0].skill for skill in self.timed_skills):
            near_its_end = self._phase(state.queue[0]).ticks - round(FINISH_WITHIN_S * self._hz)
            state.phase_ticks = max(state.phase_ticks, near_its_end)

    def sit(self) -> bool:
        """Sit as soon as any running skill has ended. False if there is no policy for sitting."""
        if "sit" not in self._phases:
            return False
        self.cancel_pending()
        if not self._ends_seated():
            self._enqueue("sit")
        return True

    def step(
        self, sample: BusSample, command: PolicyCommand, volts: float | None
    ) -> tuple[tuple[float, ...], int]:
        """This tick's joint targets, and the servo gain to hold them with.

        During a skill that has a `skill_twist`, `command.twist` is what the limits leave of it.
        """
        state = self.state
        skill_phase = self._ready_skill_phase()
        if skill_phase:
            phase = skill_phase
            state.underway = True
            state.still_ticks = 0
            state.seated_ticks = 0
            twist = command.twist if phase.walks else phase.twist_at(state.phase_ticks)
            command = self._command_for_skill(phase, twist, command)
        elif state.sat_down:
            phase = self._phases["sit"][0]
            state.seated_ticks += 1
            command = self._command_for_skill(phase, phase.twist, command)
        else:
            if self.skill_twist is not None:  # The skill's twist is not for the gait.
                command = PolicyCommand(ZERO, command.head, command.body)
            command = self._fade(command)
            stands = state.mode == "walk" and "stand" in self._phases
            gait = "stand" if stands and hypot(*command.twist) <= STAND_BELOW else state.mode
            (phase,) = self._phases[gait]
            state.gait_activity = phase.activity
        targets = self._inference.run(phase, sample, command, volts)
        if skill_phase:
            self._advance(phase, sample)
        return targets, phase.gain

    def _command_for_skill(
        self, phase: SkillPhase, twist: Vector, command: PolicyCommand
    ) -> PolicyCommand:
        if phase.follows_head:
            return PolicyCommand(twist, command.head, command.body)
        self.state.command_blend = 0.0
        return PolicyCommand(twist)

    def _phase(self, ref: PhaseRef) -> SkillPhase:
        return self._phases[ref.skill][ref.number]

    def _enqueue(self, skill: str) -> None:
        self.state.queue += [PhaseRef(skill, n) for n in range(len(self._phases[skill]))]

    def _repeat_is_queued(self) -> bool:
        queue = self.state.queue
        return len(queue) > 1 and queue[1] == queue[0]

    def _ends_seated(self) -> bool:
        return self.state.queue[-1].skill == "sit" if self.busy else self.state.sat_down

    def _ready_skill_phase(self) -> SkillPhase | None:
        """The first queued phase, or None while it waits for `settle_ticks` of a zero command."""
        state = self.state
        if not state.queue:
            return None
        phase = self._phase(state.queue[0])
        ready = state.phase_ticks > 0 or state.sat_down or state.still_ticks >= phase.settle_ticks
        return phase if ready else None

    def _advance(self, phase: SkillPhase, sample: BusSample) -> None:
        state = self.state
        state.phase_ticks += 1
        state.twist_ticks_left = max(0, state.twist_ticks_left - 1)
        stood_up = phase.activity == "get_up" and posture_detection.is_steady(sample)
        state.steady_ticks = state.steady_ticks + 1 if stood_up else 0
        if state.phase_ticks < phase.ticks and state.steady_ticks < STEADY_FOR_S * self._hz:
            return
        if self._repeat_is_queued():
            self._inference.last_model = None
        del state.queue[0]
        state.phase_ticks = 0
        state.steady_ticks = 0
        state.sat_down = phase.activity == "sit"
        state.underway = self.busy and self._phase(state.queue[0]).model is phase.model

    def _chain(self, skill: str) -> bool:
        """Queue one more run of a repeatable skill, if this run is about to end."""
        current = self.state.queue[0]
        phase = self._phase(current)
        ending = phase.ticks - self.state.phase_ticks <= CHAIN_WITHIN_S * self._hz
        if not (phase.activity == skill and phase.chains and ending) or self._ends_seated():
            return False
        if not self._repeat_is_queued():
            self.state.queue.insert(1, current)
        return True

    def _fade(self, command: PolicyCommand) -> PolicyCommand:
        """Fade the command out before a skill and in after it, as a sudden change risks a fall."""
        state = self.state
        if state.queue or state.command_blend < 1:
            head_s = max(map(abs, command.head)) / self._registry.envelopes[state.mode].head_slew
            change = (-1 if state.queue else 1) / (max(MIN_FADE_S, head_s) * self._hz)
            state.command_blend = min(max(state.command_blend + change, 0.0), 1.0)
            command = command.scaled(state.command_blend)
        still = hypot(*command.twist, *command.head, *command.body) < STILL_BELOW
        state.still_ticks = state.still_ticks + 1 if still else 0
        return command
