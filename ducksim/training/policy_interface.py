"""Builds a policy's observations and applies its actions, for a whole DuckBatch at once.

It is the array form of the bus's encodings and of robotd's filters, at their default settings.
A test compares it with the real robotd.
"""

import numpy as np

from actors.robot.policy import observation_layout as layout
from actors.robot.policy.inference import HIGHEST_VOLTS, LOWEST_VOLTS
from ducksim.bus.devices import GYRO_NOISE_RAD_S, ORIENTATION_NOISE_RAD
from ducksim.policies.gait import HEAD_SLEW_RAD_S
from ducksim.servo import TICK_S, Array
from ducksim.training.duck_batch import HOME_ANGLES, DuckBatch, Indices, gravity_in
from protocols import dynamixel as dxl
from protocols.boards import BOARDS
from protocols.robot_settings import ControlSettings, PolicySettings

_CONTROL = ControlSettings()
_POLICY = PolicySettings()
_LOWPASS = np.full(layout.ACTION_LEN, _POLICY.legs_lowpass)
_LOWPASS[layout.HEAD_JOINTS] = _POLICY.head_lowpass
_IMU_MOUNT = BOARDS["zero3"].imu_mount[0] * np.array(
    [(1, 0, 1, 0), (0, 1, 0, 1), (-1, 0, 1, 0), (0, -1, 0, 1)], float
)
"""A row of quaternions times this is each quaternion times the zero3's IMU mount."""


class PolicyInterface:
    """Set `twist`, `head` and `pose` as a driver would. Then call `observe` and `act` each tick."""

    def __init__(self, ducks: DuckBatch) -> None:
        self.ducks = ducks
        self.twist = np.zeros((ducks.count, 3))
        self.head = np.zeros((ducks.count, 4))
        self.pose = np.zeros((ducks.count, 3))
        self.obs = np.zeros((ducks.count, layout.OBS_LEN))
        self._rate_limited_head = np.zeros_like(self.head)
        self._recent_imu = np.zeros((3, ducks.count, 6))
        self._targets = np.zeros((ducks.count, layout.ACTION_LEN))
        self.restart(ducks.everyone)

    def restart(self, ducks: Indices) -> None:
        """Let the policy take over these ducks from their present pose, with no command."""
        for array in (self.twist, self.head, self.pose, self.obs, self._rate_limited_head):
            array[ducks] = 0
        self._recent_imu[:, ducks] = np.hstack([self.ducks.gyro, self.ducks.gravity])[ducks]
        self._targets[ducks] = self.ducks.servos.angles[ducks]

    def observe(self) -> Array:
        obs = self.obs
        servos = self.ducks.servos
        self._recent_imu = np.stack([*self._recent_imu[1:], self._read_imu()])
        first, second, third = self._recent_imu
        median = np.clip(third, np.minimum(first, second), np.maximum(first, second))
        obs[:, layout.GYRO] = median[:, :3]
        obs[:, layout.GRAVITY] = median[:, 3:]
        obs[:, layout.POSITIONS] = _in_counts(servos.angles) - HOME_ANGLES
        speed_counts = np.round(servos.speeds / dxl.RAD_S_PER_COUNT)
        obs[:, layout.VELOCITIES] = speed_counts * dxl.RAD_S_PER_COUNT

        head_step = HEAD_SLEW_RAD_S * TICK_S
        self._rate_limited_head += (self.head - self._rate_limited_head).clip(-head_step, head_step)
        for columns, goal, alpha in (
            (layout.TWIST, self.twist, _CONTROL.cmd_alpha),
            (layout.HEAD, self._rate_limited_head, _CONTROL.head_alpha),
            (layout.BODY, self.pose, _CONTROL.cmd_alpha),
        ):
            obs[:, columns] += alpha * (goal - obs[:, columns])
        return obs

    def act(self, action: Array) -> None:
        """Turn the action into servo goals, and advance the ducks by one tick."""
        self.obs[:, layout.LAST_ACTION] = action
        volts = self.ducks.servos.resting_volts.clip(LOWEST_VOLTS, HIGHEST_VOLTS)
        scale = _POLICY.action_scale * _POLICY.nominal_voltage / volts
        self._targets += _LOWPASS * (HOME_ANGLES + scale[:, None] * action - self._targets)
        self.ducks.step(_in_counts(self._targets.clip(-np.pi, np.pi)))

    def _read_imu(self) -> Array:
        ducks = self.ducks
        normal = ducks.random.normal
        gyro = normal(ducks.gyro, GYRO_NOISE_RAD_S)
        # The board sends x, y and z as half floats, and w is worked out from them. Near a heading
        # of 180 degrees w is small, and the error in tilt then reaches about 2 degrees.
        sensor = _normalised(normal(ducks.quat, ORIENTATION_NOISE_RAD / 2)) @ _IMU_MOUNT
        sensor *= np.copysign(1, sensor[:, :1])
        sensor[:, 1:] = sensor[:, 1:].astype(np.float16)
        sensor[:, 0] = np.sqrt(np.maximum(0, 1 - np.square(sensor[:, 1:]).sum(axis=1)))
        return np.hstack([gyro, gravity_in(_normalised(sensor @ _IMU_MOUNT.T))])


def _normalised(rows: Array) -> Array:
    lengths: Array = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / lengths


def _in_counts(angles: Array) -> Array:
    return np.round(angles / dxl.RAD_PER_COUNT) * dxl.RAD_PER_COUNT
