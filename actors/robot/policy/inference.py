"""One tick of any policy: observation, inference, scale and low-pass."""

from math import nan

from actors.body.joints import HEAD, HOME, JOINTS, MOUTH, POLICY_JOINTS
from actors.robot.hardware import BusSample
from actors.robot.policy import observation_layout
from actors.robot.policy.command import PolicyCommand
from actors.robot.policy.onnx_model import OnnxModel
from actors.robot.policy.skill_phases import SkillPhase
from protocols.robot_settings import PolicySettings

LOWEST_VOLTS, HIGHEST_VOLTS = 6.0, 9.5

_HOME = [HOME[joint] for joint in POLICY_JOINTS]
_FAILED = tuple(HOME[MOUTH] if joint == MOUTH else nan for joint in range(len(JOINTS)))


class Inference:
    def __init__(self, settings: PolicySettings) -> None:
        self._settings = settings
        self._alphas = [
            settings.head_lowpass if HEAD.start <= joint < HEAD.stop else settings.legs_lowpass
            for joint in POLICY_JOINTS
        ]
        self._obs = [0.0] * observation_layout.OBS_LEN
        self._targets = _HOME
        self.network: OnnxModel | None = None
        """The last to run, and so the only one whose memory counts."""

    def restart_from(self, sample: BusSample) -> None:
        self._obs[observation_layout.LAST_ACTION] = [0.0] * observation_layout.ACTION_LEN
        self._targets = [sample.positions[joint] for joint in POLICY_JOINTS]

    def forget(self) -> None:
        """Have the next network start with a blank memory, as it does after any other has run."""
        self.network = None

    def run(
        self, stage: SkillPhase, sample: BusSample, command: PolicyCommand, volts: float | None
    ) -> tuple[float, ...]:
        """A target for every joint. If the network fails they are NaN, and nothing is kept."""
        network, scale = stage.network, stage.scale
        if network is not self.network:
            self.network = network
            network.forget()
        self._observe(sample, command)
        action = network.act(self._obs)
        if action is None:
            return _FAILED
        self._obs[observation_layout.LAST_ACTION] = action
        if volts and stage.voltage_adapt:
            scale *= self._settings.nominal_voltage / min(max(LOWEST_VOLTS, volts), HIGHEST_VOLTS)
        # For fourteen numbers and cold caches, plain Python is quicker than numpy.
        self._targets = targets = [
            previous + alpha * (home + scale * value - previous)
            for previous, alpha, home, value in zip(
                self._targets, self._alphas, _HOME, action, strict=True
            )
        ]
        return (*targets[:MOUTH], HOME[MOUTH], *targets[MOUTH:])

    def _observe(self, sample: BusSample, command: PolicyCommand) -> None:
        obs = self._obs
        obs[observation_layout.GYRO] = sample.gyro
        obs[observation_layout.GRAVITY] = sample.gravity
        obs[observation_layout.POSITIONS] = [
            sample.positions[joint] - HOME[joint] for joint in POLICY_JOINTS
        ]
        obs[observation_layout.VELOCITIES] = [sample.velocities[joint] for joint in POLICY_JOINTS]
        obs[observation_layout.TWIST] = command.twist
        obs[observation_layout.HEAD] = command.head
        obs[observation_layout.BODY] = command.body
