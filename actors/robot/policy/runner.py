"""Decides which policy drives at each tick. Moves are counted in ticks, never by the clock."""

from collections import deque
from math import hypot

from actors.robot.hardware import BusSample
from actors.robot.policy import pose_checks
from actors.robot.policy.command import PolicyCommand
from actors.robot.policy.inference import Inference
from actors.robot.policy.registry import ROLLER_PICK, SIT_TOGGLE, SLOTS, PolicyRegistry
from actors.robot.policy.skill_phases import RECOVERY, SkillPhase, stage_all
from protocols.robot_settings import PolicySettings

STAND_BELOW = 0.05
"""The twist norm up to which the `stand` slot drives, if it is filled."""
STILL_BELOW = 0.002
CHAIN_WITHIN_S = 0.15
EASE_S = 0.3
"""The least time in which commands fade out before a move, and in again after it."""
RISEN_AFTER_S = 0.3

_KNOWN_SKILLS = {purpose.skill for purpose in SLOTS.values()}


class PolicyRunner:
    """`step` needs a repertoire that has a gait for `mode`."""

    def __init__(self, repertoire: PolicyRegistry, settings: PolicySettings, hz: float) -> None:
        self.mode: str = settings.mode
        self._skills = repertoire.skills
        self._head_slew = repertoire.envelope.head_slew
        self._hz = hz
        self._moves = stage_all(repertoire.policies, settings, hz)
        self._pipeline = Inference(settings)
        self._gait_activity = "walk"
        self._clear()

    @property
    def activity(self) -> str:
        if self._queue:
            return self._queue[0].activity
        return "sit" if self._in_seat else self._gait_activity

    @property
    def seated(self) -> bool:
        return self.activity == "sit"

    @property
    def busy(self) -> bool:
        return bool(self._queue)

    @property
    def cues(self) -> list[tuple[str, int]]:
        """The stages to come, each as its move's name and its place in that move."""
        places = {
            id(stage): (name, place)
            for name, stages in self._moves.items()
            for place, stage in enumerate(stages)
        }
        return [places[id(stage)] for stage in self._queue]

    @cues.setter
    def cues(self, cues: list[tuple[str, int]]) -> None:
        self._queue = deque(self._moves[name][place] for name, place in cues)

    @property
    def memory(self) -> tuple[str, list[float]] | None:
        """A move that uses the network which ran last, and that network's recurrent state."""
        last = self._pipeline.network
        names = (name for name, stages in self._moves.items() if stages[0].network is last)
        return (next(names), last.memory) if last else None

    @memory.setter
    def memory(self, memory: tuple[str, list[float]] | None) -> None:
        self._pipeline.forget()
        if memory:
            self._pipeline.network = network = self._moves[memory[0]][0].network
            network.memory = memory[1]

    def begin(self, sample: BusSample, *, seated: bool = False) -> None:
        """Take over a robot that is standing, or in its seat."""
        self._clear()
        self._in_seat = seated and "sit" in self._moves
        self.reset(sample)

    def reset(self, sample: BusSample) -> None:
        """After a pause. A move keeps its memory, which is its place in the move."""
        self._pipeline.restart_from(sample)
        if not self._queue:
            self._pipeline.forget()

    def recover(self, sample: BusSample) -> bool:
        """Start for the standing pose from this one. False if it is there, or has no way there."""
        if pose_checks.is_standing(sample) or RECOVERY not in self._moves:
            return False
        if "get_up" not in self._moves and not pose_checks.is_upright(sample):
            return False
        self.begin(sample)
        self._queue.extend(self._moves[RECOVERY])
        self._underway = True  # The gait cannot take over from this pose.
        return True

    def start(self, skill: str) -> str | None:
        """Start a skill, or say why not."""
        if skill not in self._skills:
            cause = "no policy is loaded for" if skill in _KNOWN_SKILLS else "there is no skill"
            return f"{cause} {skill!r}: this robot has {', '.join(self._skills) or 'none'}"
        if self._queue:
            return None if self._chain(skill) else f"busy with {self.activity}: wait for it to end"
        if skill == SIT_TOGGLE:
            skill = "rise" if self._in_seat else "sit"
        elif self._in_seat:
            return f"the robot is seated: do {SIT_TOGGLE} first"
        elif skill == "ground_pick" and self.mode == "roller":
            skill = ROLLER_PICK
        if skill not in self._moves:
            return "no policy is loaded for 'ground_pick' in roller mode"
        self._queue.extend(self._moves[skill])
        return None

    def call_off(self) -> None:
        """Drop what has not begun. A move that has must end, or the robot would fall out of it."""
        if not self._underway:
            self._queue.clear()
        elif len(self._queue) > 1 and self._queue[1] is self._queue[0]:
            del self._queue[1]

    def sit(self) -> bool:
        """Sit as soon as any running move has ended. False if no policy can."""
        if "sit" not in self._moves:
            return False
        self.call_off()
        if not (self._queue[-1].activity == "sit" if self._queue else self._in_seat):
            self._queue.extend(self._moves["sit"])
        return True

    def step(
        self, sample: BusSample, command: PolicyCommand, volts: float | None
    ) -> tuple[tuple[float, ...], int]:
        """This tick's fifteen targets, and the gain to hold them with."""
        moving = bool(self._queue) and self._is_settled_for(self._queue[0])
        if moving:
            stage = self._queue[0]
            self._underway, self._heed, self._still_ticks = True, 0.0, 0
            fed = PolicyCommand(twist=stage.twist_at(self._tick))
        elif self._in_seat:
            stage = self._moves["sit"][0]
            fed = PolicyCommand(twist=stage.twist)
        else:
            fed = self._eased(command)
            stage = self._gait_for(fed)
        targets = self._pipeline.run(stage, sample, fed, volts)
        if moving:
            self._advance(stage, sample)
        return targets, stage.gain

    def _clear(self) -> None:
        self._queue = deque[SkillPhase]()
        self._underway = False
        """Whether the queue's first move has begun, and so must be finished."""
        self._tick = 0
        self._in_seat = False
        self._heed = 1.0
        """How much of the caller's command reaches the gait, from 0 to 1."""
        self._still_ticks = 0
        self._steady_ticks = 0

    def _is_settled_for(self, stage: SkillPhase) -> bool:
        return self._tick > 0 or self._in_seat or self._still_ticks >= stage.settle_ticks

    def _advance(self, stage: SkillPhase, sample: BusSample) -> None:
        self._tick += 1
        rising = stage.activity == "get_up" and pose_checks.is_steady(sample)
        self._steady_ticks = self._steady_ticks + 1 if rising else 0
        if self._tick < stage.ticks and self._steady_ticks < RISEN_AFTER_S * self._hz:
            return
        self._queue.popleft()
        self._tick = self._steady_ticks = 0
        self._in_seat = stage.activity == "sit"
        following = self._queue[0] if self._queue else None
        self._underway = following is not None and following.network is stage.network
        if following is stage:
            self._pipeline.forget()

    def _chain(self, skill: str) -> bool:
        """Queue one more run of a move that repeats, if this one is about to end."""
        stage = self._queue[0]
        ending = stage.ticks - self._tick <= CHAIN_WITHIN_S * self._hz
        leaving = self._queue[-1].activity == "sit"
        if not (stage.activity == skill and stage.chains and ending) or leaving:
            return False
        if len(self._queue) == 1 or self._queue[1] is not stage:
            self._queue.insert(1, stage)
        return True

    def _eased(self, command: PolicyCommand) -> PolicyCommand:
        """A move gets no commands, and a step in them could topple the gait on either side."""
        if self._queue or self._heed < 1:
            reach = max(map(abs, command.head))
            ease_s = max(EASE_S, reach / self._head_slew if self._head_slew else 0)
            change = (-1 if self._queue else 1) / (ease_s * self._hz)
            self._heed = heed = min(max(self._heed + change, 0.0), 1.0)
            (vx, vy, vyaw), (neck, pitch, yaw, roll) = command.twist, command.head
            command = PolicyCommand(
                (heed * vx, heed * vy, heed * vyaw),
                (heed * neck, heed * pitch, heed * yaw, heed * roll),
                (heed * command.body[0], heed * command.body[1], heed * command.body[2]),
            )
        still = hypot(*command.twist, *command.head, *command.body) < STILL_BELOW
        self._still_ticks = self._still_ticks + 1 if still else 0
        return command

    def _gait_for(self, command: PolicyCommand) -> SkillPhase:
        stands = self.mode == "walk" and "stand" in self._moves
        name = "stand" if stands and hypot(*command.twist) <= STAND_BELOW else self.mode
        (stage,) = self._moves[name]
        self._gait_activity = stage.activity
        return stage
