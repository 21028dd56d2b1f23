"""Runs a policy for one tick: builds its observation, then scales and low-passes its action."""

from dataclasses import dataclass, field
from math import nan

from actors.body.joints import HEAD, HOME, JOINTS, MOUTH, POLICY_JOINTS
from actors.robot.bus_data import BusSample
from actors.robot.policy import observation_layout as layout
from actors.robot.policy.command import PolicyCommand
from actors.robot.policy.onnx_model import OnnxModel
from actors.robot.policy.phase_builder import SkillPhase
from protocols.robot_settings import PolicySettings

# Voltage compensation clips the battery's voltage to this range.
LOWEST_VOLTS = 6.0
HIGHEST_VOLTS = 9.5

_HOME = [HOME[joint] for joint in POLICY_JOINTS]
_NAN_TARGETS = tuple(HOME[MOUTH] if joint == MOUTH else nan for joint in range(len(JOINTS)))


@dataclass
class InferenceState:
    observation: list[float] = field(default_factory=lambda: [0.0] * layout.OBS_LEN)
    targets: list[float] = field(default_factory=_HOME.copy)
    """The low-pass filter's last output. It leaves out the mouth."""


class Inference:
    def __init__(self, settings: PolicySettings, state: InferenceState) -> None:
        self.state = state
        self.last_model: OnnxModel | None = None
        """The model that ran last. `run` zeroes the recurrent state of any other model before
        using it, so set this to None to force a reset."""
        self._nominal_volts = settings.nominal_voltage
        self._alphas = [
            settings.head_lowpass if HEAD.start <= joint < HEAD.stop else settings.legs_lowpass
            for joint in POLICY_JOINTS
        ]

    def restart_from(self, sample: BusSample) -> None:
        self.state.observation[layout.LAST_ACTION] = [0.0] * layout.ACTION_LEN
        self.state.targets = [sample.positions[joint] for joint in POLICY_JOINTS]

    def assume_pose_was_commanded(self, sample: BusSample, scale: float) -> None:
        """Make the last action the one that holds this pose, as it is in a seat's training."""
        offsets = [(sample.positions[joint] - HOME[joint]) / scale for joint in POLICY_JOINTS]
        self.state.observation[layout.LAST_ACTION] = offsets

    def run(
        self, phase: SkillPhase, sample: BusSample, command: PolicyCommand, volts: float | None
    ) -> tuple[float, ...]:
        """Return a target for every joint. If the model fails, all but the mouth's are NaN."""
        if phase.model is not self.last_model:
            self.last_model = phase.model
            phase.model.clear_recurrent_state()
        obs = self.state.observation
        obs[layout.GYRO] = sample.gyro
        obs[layout.GRAVITY] = sample.gravity
        obs[layout.POSITIONS] = [sample.positions[joint] - HOME[joint] for joint in POLICY_JOINTS]
        obs[layout.VELOCITIES] = [sample.velocities[joint] for joint in POLICY_JOINTS]
        obs[layout.TWIST] = command.twist
        obs[layout.HEAD] = command.head
        obs[layout.BODY] = command.body
        action = phase.model.act(obs)
        if action is None:
            return _NAN_TARGETS
        obs[layout.LAST_ACTION] = action
        scale = phase.scale
        if volts and phase.voltage_adapt:
            scale *= self._nominal_volts / min(max(LOWEST_VOLTS, volts), HIGHEST_VOLTS)
        # For fourteen numbers, plain Python is faster than numpy.
        joints = zip(self.state.targets, self._alphas, _HOME, action, strict=True)
        targets = [old + alpha * (home + scale * new - old) for old, alpha, home, new in joints]
        self.state.targets = targets
        return (*targets[:MOUTH], HOME[MOUTH], *targets[MOUTH:])
