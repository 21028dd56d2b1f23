"""The motion state machine: whether the joints hold a pose, follow a ramp or follow the policy."""

import math
from dataclasses import dataclass, field
from enum import StrEnum, auto

from actors.body.joints import HEAD, HOME, JOINTS, MOUTH, Angles
from actors.robot.bus_data import BusSample, Drive
from actors.robot.fall_detector import FallDetector, FallState
from actors.robot.policy import posture_detection
from actors.robot.policy.command import PolicyCommand
from actors.robot.policy.runner import PolicyRunner
from protocols.base_models import Vector
from protocols.robot_settings import RobotSettings
from protocols.state import Limit

RAMP_S = 2.0
SETTLE_IN_SEAT_S = 1.0
SEAT_TO_REST_S = 1.0
"""From the seat, the rest pose is reached in this time, and held for what is left of RAMP_S."""
SKILL_MAY_LIE_S = 2.0
"""A skill may roll the robot over. If it lies for longer than this, it has fallen."""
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
    from_seat: bool = False
    """Whether the robot was seated when the current ramp or hold began."""
    get_up_attempts: int = 0
    """How many more times the robot may try to get up. An enable grants these."""
    got_up: bool = True
    """False from the start of an attempt to get up, until one has succeeded."""
    parked: bool = False
    """Every attempt has failed. It carries on by itself if somebody stands it up."""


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
    def is_down(self) -> bool:
        """Whether the robot is going through a fall."""
        return self.state.current in (MotionState.LIMP_FALL, MotionState.LIMP_POSE)

    @property
    def skill_twist(self) -> Vector | None:
        return self._runner.skill_twist if self._in_skill else None

    @property
    def _in_skill(self) -> bool:
        return self.state.current is MotionState.POLICY and self._runner.busy

    @property
    def _skill_may_tilt(self) -> bool:
        """Whether a skill is running in which a tilt is no fall. One that walks must stay up."""
        if not self._in_skill or self.skill_twist is not None:
            return False
        lain_s = self.state.falls.fallen_ticks / self._settings.control.hz
        return self._runner.getting_up or lain_s <= SKILL_MAY_LIE_S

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
            self._grant_attempts()
            if self.state.current is not MotionState.HOMING:
                self._enter(
                    MotionState.WAKING, homed=self.state.homed, from_seat=self.state.from_seat
                )

    def disable(self) -> None:
        self.state.enabled = False
        self.withdraw_attempts()
        if self.state.current is MotionState.POLICY:
            self._enter(MotionState.HELD, homed=not (self.seated or self._in_skill))

    def withdraw_attempts(self) -> None:
        """Begin no further attempt to get up, until the next enable or fall."""
        self.state.get_up_attempts = 0
        self.state.parked = False

    def stay_down(self) -> None:
        """Call this at every tick at which the robot may not get up. An upright one goes on."""
        self.withdraw_attempts()
        state = self.state
        lies_in_skill = self._in_skill and self.falls.fallen and self.activity != "roulade"
        if lies_in_skill or (state.current is MotionState.WAKING and state.from_seat):
            self._disable_into(MotionState.HELD)

    def relax(self) -> None:
        self._disable_into(MotionState.LIMP)

    def rest(self) -> None:
        from_seat = self.seated and not self._in_skill
        self._disable_into(MotionState.RESTING)
        self.state.from_seat = from_seat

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
        self.state.got_up = True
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

    def fold(self) -> bool:
        """Go on from the seat to the rest pose. Call it at every tick, until it returns True."""
        if not (self.seated and self._runner.folds) or self.falls.fallen:
            return True
        if self._runner.state.seated_ticks >= SETTLE_IN_SEAT_S * self._settings.control.hz:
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
        if state.current is MotionState.POLICY and not self._skill_may_tilt:
            self._watch_for_a_fall()
        state.ticks += 1
        if state.current is MotionState.POLICY:
            policy_targets, state.gain = self._runner.step(sample, command, volts)
            targets = list(policy_targets)
        else:
            targets = list(self._step_without_policy(sample) or held)
        if state.current is MotionState.HELD and state.homed and not state.from_seat:
            targets[HEAD] = [a + b for a, b in zip(HOME[HEAD], command.head, strict=True)]
        if state.homed:
            targets[MOUTH] = mouth
        state.targets, limits = _clip_targets(targets, held)
        return limits

    def _step_without_policy(self, sample: BusSample) -> Angles | None:
        """This tick's targets, or None to hold the last ones."""
        safety = self._settings.safety
        targets: Angles | None = None
        match self.state.current:
            case MotionState.LIMP:
                targets = sample.positions
            case MotionState.HELD if self.state.parked:
                self._resume_if_stood_up(sample)
            case MotionState.WAKING:
                self._wake(sample)
            case MotionState.HOMING:
                targets = self._home(sample)
            case MotionState.LIMP_FALL:
                targets = sample.positions
                if self.falls.landed or self._progress(safety.limp_fall_max_ms / 1000) == 1:
                    self._enter(MotionState.LIMP_POSE)
            case MotionState.LIMP_POSE:
                targets = self._home_after_fall(sample)
            case MotionState.RESTING:
                ramp_s = SEAT_TO_REST_S if self.state.from_seat else RAMP_S
                targets, _ = self._ramp(sample, REST, ramp_s)
                if self._progress(RAMP_S) == 1:
                    self._enter(MotionState.HELD)
        return targets

    def _home(self, sample: BusSample) -> Angles:
        """A seated robot keeps its seat, as the way to the home pose would tip it backwards."""
        state = self.state
        if state.ticks == 1:
            must_go_home = state.enabled and not self._runner.can_rise
            state.from_seat = posture_detection.is_seated(sample) and not must_go_home
        targets, arrived = self._ramp(sample, HOME, RAMP_S)
        if state.from_seat:
            targets, arrived = state.ramp_start, True
        if arrived:
            following = MotionState.WAKING if state.enabled else MotionState.HELD
            self._enter(following, homed=True, from_seat=state.from_seat)
        return targets

    def _wake(self, sample: BusSample) -> None:
        at_home = self.state.homed and not self.state.from_seat
        if not self.state.enabled:
            self._enter(MotionState.HELD)
        elif not sample.imu_ready or self._try_to_get_up(sample, at_home=at_home):
            return
        elif not at_home:
            self._enter(MotionState.HOMING)
        elif posture_detection.is_lying(sample):  # A stop has withdrawn the attempts.
            self._disable_into(MotionState.HELD)
        else:
            self.balance(sample)

    def _try_to_get_up(self, sample: BusSample, *, at_home: bool) -> bool:
        state = self.state
        may_try = state.get_up_attempts > 0 or not posture_detection.is_lying(sample)
        if not (may_try and self._runner.recover(sample, at_home=at_home)):
            return False
        state.get_up_attempts = max(0, state.get_up_attempts - 1)
        state.falls.armed = False
        state.falls.upright_ticks = 0
        self._enter(MotionState.POLICY, homed=True)
        state.got_up = False
        return True

    def _watch_for_a_fall(self) -> None:
        state = self.state
        falls = self.falls
        safety = self._settings.safety
        if not state.got_up:  # An attempt has just ended.
            state.got_up = state.falls.armed and not falls.fallen
            if not state.got_up:
                self._enter(MotionState.LIMP_POSE)
                return
        state.get_up_attempts = 0
        toppling = safety.limp_fall and state.falls.armed and falls.toppling and not self.seated
        if falls.fallen or toppling:
            state.falls.armed = False
            self._enter(MotionState.LIMP_FALL if safety.limp_fall else MotionState.LIMP_POSE)
            if safety.get_up_unasked:
                self._grant_attempts()

    def _grant_attempts(self) -> None:
        self.state.get_up_attempts = 1 + self._settings.safety.limp_fall_standup_retries
        self.state.parked = False

    def _home_after_fall(self, sample: BusSample) -> Angles:
        state = self.state
        targets, arrived = self._ramp(sample, HOME, self._settings.safety.limp_fall_pose_ms / 1000)
        if not arrived:
            return targets
        if state.enabled and self.falls.is_upright(sample):
            self.balance(sample)
        elif not (
            state.enabled and state.get_up_attempts and self._try_to_get_up(sample, at_home=True)
        ):
            # Standing up unasked could hit a person who is helping the robot, so wait for `enable`.
            gave_up = state.enabled and not state.got_up
            self._disable_into(MotionState.HELD)
            state.parked = gave_up and self._settings.safety.get_up_unasked
        return targets

    def _resume_if_stood_up(self, sample: BusSample) -> None:
        falls = self.state.falls
        needed = (
            self._settings.safety.limp_fall_standup_resume_ms / 1000 * self._settings.control.hz
        )
        if min(falls.upright_ticks, falls.still_ticks) > needed:
            self.withdraw_attempts()
            self.balance(sample)

    def _disable_into(self, following: MotionState) -> None:
        self.state.enabled = False
        self.withdraw_attempts()
        self._enter(following)

    def _enter(
        self, following: MotionState, *, homed: bool = False, from_seat: bool = False
    ) -> None:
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
        state.from_seat = from_seat
        state.ticks = 0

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
