"""What produces the joint targets: a held pose, a ramp or the policy, and the ways between them."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import StrEnum, auto
from typing import TYPE_CHECKING

from actors.body.joints import HEAD, HOME, JOINTS, MOUTH, Angles
from actors.robot.fall_detector import FallDetector
from actors.robot.hardware import BusSample, Drive
from actors.robot.policy.command import PolicyCommand
from protocols.robot_settings import RobotSettings
from protocols.state import Limit

if TYPE_CHECKING:
    from actors.robot.policy.runner import PolicyRunner

RAMP_S = 2.0
REST = tuple(joint.rest for joint in JOINTS)


class MotionState(StrEnum):
    FOUND = auto()
    """The pose and the torque that the servos had when the bus came up."""
    LIMP = auto()
    HELD = auto()
    WAKING = auto()
    """Torque is on, and the IMU must be ready before anything is decided."""
    HOMING = auto()
    POLICY = auto()
    LIMP_FALL = auto()
    LIMP_POSE = auto()
    RESTING = auto()
    """A ramp to the rest pose, for a robot that has no policy to sit down with."""


_LABELS = {
    MotionState.WAKING: "homing",
    MotionState.HOMING: "homing",
    MotionState.LIMP_FALL: "limp_fall",
    MotionState.LIMP_POSE: "limp_pose",
    MotionState.RESTING: "rest",
}
_RAMPS = (MotionState.HOMING, MotionState.LIMP_POSE, MotionState.RESTING)


class MotionStateMachine:
    def __init__(self, settings: RobotSettings, performer: PolicyRunner) -> None:
        self.stage = MotionState.FOUND
        self.enabled = False
        """The policy drives, or will at the end of the ramp."""
        self.homed = False
        self.targets: Angles | None = None
        self.limits: set[Limit] = set()
        self.falls = FallDetector(settings.safety, settings.control.hz)
        self.performer = performer
        self._settings = settings
        self._gain = settings.policy.gain
        self._ticks = 0
        self._start: Angles = HOME
        self._steps: dict[MotionState, Callable[[BusSample], Angles]] = {
            MotionState.LIMP: lambda sample: sample.positions,
            MotionState.WAKING: self._wake,
            MotionState.HOMING: self._home,
            MotionState.LIMP_FALL: self._give_way,
            MotionState.LIMP_POSE: self._gather,
            MotionState.RESTING: self._rest,
        }

    @property
    def label(self) -> str:
        if self.stage is MotionState.POLICY:
            return self.performer.activity
        return _LABELS.get(self.stage, "held")

    @property
    def seated(self) -> bool:
        return self.stage is MotionState.POLICY and self.performer.seated

    @property
    def in_motion(self) -> bool:
        return self.stage in _RAMPS or (self.stage is MotionState.POLICY and self.performer.busy)

    @property
    def drive(self) -> Drive | None:
        if self.targets is None:  # Torque can be cut even on a bus that gives no sample.
            return Drive(HOME, self._gain, torque=False) if self.stage is MotionState.LIMP else None
        torque = None if self.stage is MotionState.FOUND else self.stage is not MotionState.LIMP
        return Drive(self.targets, self._gain, torque)

    def init(self) -> None:
        """Ramp to home. A robot that is balancing is left so, as the home pose alone falls over."""
        if not self.enabled or self.falls.fallen:
            self.enabled = False
            self._enter(MotionState.HOMING)

    def enable(self) -> None:
        getting_up = self.stage is MotionState.POLICY and self.performer.busy
        if not self.enabled or (self.falls.fallen and not getting_up):
            self.enabled = True
            if self.stage is not MotionState.HOMING:
                self._enter(MotionState.WAKING, homed=self.homed)

    def disable(self) -> None:
        self.enabled = False
        if self.stage is MotionState.POLICY:
            self._enter(MotionState.HELD, homed=not (self.performer.seated or self.performer.busy))

    def relax(self) -> None:
        self.enabled = False
        self._enter(MotionState.LIMP)

    def let_go(self) -> None:
        """Start over as at boot, from wherever the next sample finds the robot."""
        self.enabled, self.targets = False, None
        self._enter(MotionState.FOUND)

    def balance(self, sample: BusSample, *, seated: bool = False) -> None:
        """Hand the robot to the policy as it is, with no ramp."""
        self.enabled = True
        self.performer.begin(sample, seated=seated)
        self._enter(MotionState.POLICY, homed=True)

    def sit_down(self, *, before_relaxing: bool) -> bool:
        """Work towards a pose that needs no balancing. Call it every tick; True once there."""
        if self.falls.fallen or self.stage in (MotionState.FOUND, MotionState.LIMP):
            return True
        if self.stage is MotionState.POLICY and (self.performer.seated or self.performer.sit()):
            return self.performer.seated and not self.performer.busy
        if self.stage is MotionState.HELD and not (self.homed and before_relaxing):
            return True
        if self.stage not in (MotionState.RESTING, MotionState.LIMP_FALL):
            self.enabled = False
            self._enter(MotionState.RESTING)
        return False

    def step(
        self, sample: BusSample, command: PolicyCommand, mouth: float, volts: float | None
    ) -> None:
        self.falls.update(sample)
        held = self.targets or sample.positions  # Captured once: following the joints would sag.
        if self.stage is MotionState.POLICY and self._is_going_down():
            self._enter(MotionState.LIMP_FALL)
        self._ticks += 1
        if self.stage is MotionState.POLICY:
            performed, self._gain = self.performer.step(sample, command, volts)
            targets = list(performed)
        else:
            step = self._steps.get(self.stage)
            targets = list(step(sample) if step else held)
        if self.stage is MotionState.HELD and self.homed:
            targets[HEAD] = [a + b for a, b in zip(HOME[HEAD], command.head, strict=True)]
        if self.homed:
            targets[MOUTH] = mouth
        self.targets, self.limits = _within_range(targets, held)

    def _enter(self, stage: MotionState, *, homed: bool = False) -> None:
        safety = self._settings.safety
        gains = {
            MotionState.LIMP_FALL: safety.gain_limp,
            MotionState.LIMP_POSE: safety.limp_fall_pose_gain,
        }
        self._gain = gains.get(stage, self._settings.policy.gain)
        if self.stage is MotionState.FOUND:
            self.targets = None  # Without torque, a hand may have moved the joints since.
        self.stage, self.homed, self._ticks = stage, homed, 0

    def _is_going_down(self) -> bool:
        if not self._settings.safety.limp_fall or self.performer.busy:
            return False
        return bool(self.falls.fallen or (self.falls.toppling and not self.performer.seated))

    def _elapsed(self, duration_s: float) -> float:
        """The share of `duration_s` that this stage has lasted, up to 1."""
        return min(1.0, self._ticks / (duration_s * self._settings.control.hz))

    def _ramp(self, sample: BusSample, goal: Angles, duration_s: float) -> tuple[Angles, bool]:
        if self._ticks == 1:
            self._start = sample.positions
        share = self._elapsed(duration_s)
        return [a + share * (b - a) for a, b in zip(self._start, goal, strict=True)], share == 1

    def _wake(self, sample: BusSample) -> Angles:
        held = self.targets or sample.positions
        if not self.enabled:
            self._enter(MotionState.HELD)
        elif sample.imu_ready and self.performer.recover(sample):
            self._enter(MotionState.POLICY, homed=True)
        elif sample.imu_ready and self.homed:
            self.balance(sample)
        elif sample.imu_ready:
            self._enter(MotionState.HOMING)
        return held

    def _home(self, sample: BusSample) -> Angles:
        targets, arrived = self._ramp(sample, HOME, RAMP_S)
        if arrived:
            self._enter(MotionState.WAKING if self.enabled else MotionState.HELD, homed=True)
        return targets

    def _give_way(self, sample: BusSample) -> Angles:
        landed = self.falls.at_rest and not self.falls.toppling
        if landed or self._elapsed(self._settings.safety.limp_fall_max_ms / 1000) == 1:
            self._enter(MotionState.LIMP_POSE)
        return sample.positions

    def _gather(self, sample: BusSample) -> Angles:
        targets, arrived = self._ramp(sample, HOME, self._settings.safety.limp_fall_pose_ms / 1000)
        if arrived and self.enabled and self.falls.is_upright(sample):
            self.balance(sample)
        elif arrived:
            self.enabled = False  # Someone may be bending over it: getting up waits to be asked.
            self._enter(MotionState.HELD)
        return targets

    def _rest(self, sample: BusSample) -> Angles:
        targets, arrived = self._ramp(sample, REST, RAMP_S)
        if arrived:
            self._enter(MotionState.HELD)
        return targets


def _within_range(targets: list[float], held: Angles) -> tuple[Angles, set[Limit]]:
    """Clamp to a servo's one turn, not the joint's travel: a soft servo pulls by overshooting."""
    if not math.isfinite(sum(targets)):
        return held, {Limit.NOT_FINITE}
    if max(map(abs, targets)) > math.pi:
        return tuple(min(max(angle, -math.pi), math.pi) for angle in targets), {Limit.JOINT_RANGE}
    return tuple(targets), set()
