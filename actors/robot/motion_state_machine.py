"""The motion state machine: whether the joints hold a pose, follow a ramp or follow the policy."""

import math
from dataclasses import dataclass, field
from enum import StrEnum, auto

from actors.body.joints import HEAD, HOME, JOINTS, MOUTH, Angles
from actors.robot.bus_data import BusSample, Drive
from actors.robot.fall_detector import FallDetector, FallState
from actors.robot.policy.command import PolicyCommand
from actors.robot.policy.runner import PolicyRunner
from protocols.robot_settings import RobotSettings
from protocols.state import Limit

RAMP_S = 2.0
REST = tuple(joint.rest for joint in JOINTS)


class MotionState(StrEnum):
    FOUND = auto()
    """Keeps the pose and the torque that the servos had when the bus came up."""
    LIMP = auto()
    HELD = auto()
    WAKING = auto()
    """Enabled, with torque on. Waits for the IMU, then chooses how to stand up."""
    HOMING = auto()
    POLICY = auto()
    LIMP_FALL = auto()
    """Falling, with a low gain so that the joints give way on impact."""
    LIMP_POSE = auto()
    """Ramps to the home pose after a fall."""
    RESTING = auto()
    """Ramps to the rest pose, to sit down without using a policy."""


_ACTIVITIES = {
    MotionState.WAKING: "homing",
    MotionState.HOMING: "homing",
    MotionState.LIMP_FALL: "limp_fall",
    MotionState.LIMP_POSE: "limp_pose",
    MotionState.RESTING: "rest",
}
_RAMPS = (MotionState.HOMING, MotionState.LIMP_POSE, MotionState.RESTING)


@dataclass
class MachineState:
    gain: int
    current: MotionState = MotionState.FOUND
    ticks: int = 0
    """The number of ticks since `current` was entered."""
    enabled: bool = False
    """Whether the policy is in control, or will take control once the robot is ready to stand."""
    homed: bool = False
    targets: tuple[float, ...] | None = None
    ramp_start: tuple[float, ...] = HOME
    falls: FallState = field(default_factory=FallState)


class MotionStateMachine:
    def __init__(self, settings: RobotSettings, runner: PolicyRunner, state: MachineState) -> None:
        self.state = state
        self.falls = FallDetector(settings.safety, settings.control.hz, state.falls)
        self._runner = runner
        self._settings = settings

    @property
    def activity(self) -> str:
        """What clients see as `policy` in `robot.state`."""
        if self.state.current is MotionState.POLICY:
            return self._runner.activity
        return _ACTIVITIES.get(self.state.current, "held")

    @property
    def seated(self) -> bool:
        return self.state.current is MotionState.POLICY and self._runner.state.seated

    @property
    def in_motion(self) -> bool:
        """Whether a ramp or a skill is running. Walking does not count."""
        return self.state.current in _RAMPS or self._in_skill

    @property
    def _in_skill(self) -> bool:
        return self.state.current is MotionState.POLICY and self._runner.busy

    @property
    def _holds_rest_pose(self) -> bool:
        return math.dist(self.state.targets or HOME, REST) < 1e-6

    @property
    def drive(self) -> Drive | None:
        state = self.state
        if state.current is MotionState.LIMP:  # Torque can be cut even if the bus gave no sample.
            return Drive(state.targets or HOME, state.gain, torque=False)
        torque = None if state.current is MotionState.FOUND else True
        return Drive(state.targets, state.gain, torque) if state.targets else None

    def init(self) -> None:
        """Ramp to the home pose, unless the policy is enabled and the robot has not fallen.

        Taking control away from the policy then would make the robot fall.
        """
        if not self.state.enabled or self.falls.fallen:
            self._disable_into(MotionState.HOMING)

    def enable(self) -> None:
        if not self.state.enabled or (self.falls.fallen and not self._in_skill):
            self.state.enabled = True
            if self.state.current is not MotionState.HOMING:
                self._enter(MotionState.WAKING, homed=self.state.homed)

    def disable(self) -> None:
        self.state.enabled = False
        if self.state.current is MotionState.POLICY:
            self._enter(MotionState.HELD, homed=not (self.seated or self._in_skill))

    def relax(self) -> None:
        self._disable_into(MotionState.LIMP)

    def rest(self) -> None:
        self._disable_into(MotionState.RESTING)

    def cancel_enable(self, *, was_limp: bool) -> None:
        """Undo an `enable` that has not moved the robot yet."""
        if self.state.current is MotionState.WAKING and not self.state.homed:
            self._disable_into(MotionState.LIMP if was_limp else MotionState.HELD)

    def reset(self) -> None:
        """Start again as at boot, from the pose in the next sample."""
        self.state.targets = None
        self._disable_into(MotionState.FOUND)

    def balance(self, sample: BusSample, *, seated: bool = False) -> None:
        """Give control to the policy at once, with no ramp."""
        self.state.enabled = True
        self._runner.begin(sample, seated=seated)
        self._enter(MotionState.POLICY, homed=True)

    def sit_down(self, *, before_relaxing: bool) -> bool:
        """Move towards a pose that needs no balancing, and return True once the robot is in one.

        The caller must call this at every tick until then.
        """
        current = self.state.current
        if self.falls.fallen or current in (MotionState.FOUND, MotionState.LIMP):
            return True
        if current is MotionState.POLICY and (self.seated or self._runner.sit()):
            return self.seated and not self._in_skill
        if current is MotionState.HELD and (self._holds_rest_pose or not before_relaxing):
            return True
        if current not in (MotionState.RESTING, MotionState.LIMP_FALL):
            self.rest()
        return False

    def step(
        self, sample: BusSample, command: PolicyCommand, mouth: float, volts: float | None
    ) -> set[Limit]:
        """Compute this tick's `state.targets`, and return the limits that changed them."""
        state = self.state
        self.falls.update(sample)
        # Hold the last targets. Holding the measured positions would let the joints sag.
        held = state.targets or sample.positions
        if state.current is MotionState.POLICY and self._should_go_limp():
            self._enter(MotionState.LIMP_FALL)
        state.ticks += 1
        if state.current is MotionState.POLICY:
            policy_targets, state.gain = self._runner.step(sample, command, volts)
            targets = list(policy_targets)
        else:
            targets = list(self._step_without_policy(sample) or held)
        if state.current is MotionState.HELD and state.homed:
            targets[HEAD] = [a + b for a, b in zip(HOME[HEAD], command.head, strict=True)]
        if state.homed:
            targets[MOUTH] = mouth
        state.targets, limits = _clip_targets(targets, held)
        return limits

    def _step_without_policy(self, sample: BusSample) -> Angles | None:
        """This tick's targets, or None to hold the last ones."""
        safety = self._settings.safety
        enabled = self.state.enabled
        targets: Angles | None = None
        match self.state.current:
            case MotionState.LIMP:
                targets = sample.positions
            case MotionState.WAKING:
                self._wake(sample)
            case MotionState.HOMING:
                targets, arrived = self._ramp(sample, HOME, RAMP_S)
                if arrived:
                    self._enter(MotionState.WAKING if enabled else MotionState.HELD, homed=True)
            case MotionState.LIMP_FALL:
                targets = sample.positions
                if self.falls.landed or self._progress(safety.limp_fall_max_ms / 1000) == 1:
                    self._enter(MotionState.LIMP_POSE)
            case MotionState.LIMP_POSE:
                targets = self._home_after_fall(sample)
            case MotionState.RESTING:
                targets, arrived = self._ramp(sample, REST, RAMP_S)
                if arrived:
                    self._enter(MotionState.HELD)
        return targets

    def _wake(self, sample: BusSample) -> None:
        if not self.state.enabled:
            self._enter(MotionState.HELD)
        elif sample.imu_ready and self._runner.recover(sample):
            self._enter(MotionState.POLICY, homed=True)
        elif sample.imu_ready and self.state.homed:
            self.balance(sample)
        elif sample.imu_ready:
            self._enter(MotionState.HOMING)

    def _home_after_fall(self, sample: BusSample) -> Angles:
        targets, arrived = self._ramp(sample, HOME, self._settings.safety.limp_fall_pose_ms / 1000)
        if arrived and self.state.enabled and self.falls.is_upright(sample):
            self.balance(sample)
        elif arrived:
            # Standing up unasked could hit a person who is helping the robot, so wait for `enable`.
            self._disable_into(MotionState.HELD)
        return targets

    def _disable_into(self, following: MotionState) -> None:
        self.state.enabled = False
        self._enter(following)

    def _enter(self, following: MotionState, *, homed: bool = False) -> None:
        state = self.state
        gains = {
            MotionState.LIMP_FALL: self._settings.safety.gain_limp,
            MotionState.LIMP_POSE: self._settings.safety.limp_fall_pose_gain,
        }
        state.gain = gains.get(following, self._settings.policy.gain)
        if state.current is MotionState.FOUND:
            state.targets = None  # If torque was off, the joints may have been moved by hand.
        state.current = following
        state.homed = homed
        state.ticks = 0

    def _should_go_limp(self) -> bool:
        if not self._settings.safety.limp_fall or self._in_skill:
            return False
        return self.falls.fallen or (self.falls.toppling and not self.seated)

    def _progress(self, duration_s: float) -> float:
        """The fraction of `duration_s` that the current state has lasted, up to 1."""
        return min(1.0, self.state.ticks / (duration_s * self._settings.control.hz))

    def _ramp(self, sample: BusSample, goal: Angles, duration_s: float) -> tuple[Angles, bool]:
        """This tick's targets on a linear ramp to `goal`, and whether the ramp has ended."""
        if self.state.ticks == 1:
            self.state.ramp_start = sample.positions
        progress = self._progress(duration_s)
        ends = zip(self.state.ramp_start, goal, strict=True)
        return [a + progress * (b - a) for a, b in ends], progress == 1


def _clip_targets(targets: Angles, held: Angles) -> tuple[tuple[float, ...], set[Limit]]:
    """Clip the targets to the servo's range of one turn. Use `held` if any is not finite.

    Targets are not clipped to the joint's narrower travel. At a low gain, a servo gives enough
    torque only if its target is far from its position, so a useful target may be past the travel.
    """
    if not math.isfinite(sum(targets)):
        return tuple(held), {Limit.NOT_FINITE}
    if max(map(abs, targets)) > math.pi:
        return tuple(min(max(angle, -math.pi), math.pi) for angle in targets), {Limit.JOINT_RANGE}
    return tuple(targets), set()
