"""Detects from the IMU whether the robot has fallen, is toppling, or is lying still."""

from dataclasses import dataclass

from actors.robot.bus_data import BusSample
from protocols.robot_settings import SafetySettings


@dataclass
class FallState:
    """For how many ticks in a row each condition has held."""

    fallen_ticks: int = 0
    toppling_ticks: int = 0
    still_ticks: int = 0
    upright_ticks: int = 0
    armed: bool = True
    """Whether toppling makes the robot go limp. It is off while the robot gets up."""


class FallDetector:
    def __init__(self, settings: SafetySettings, hz: float, state: FallState) -> None:
        def ticks(duration_ms: int) -> int:
            return max(1, round(duration_ms / 1000 * hz))

        self.state = state
        self._settings = settings
        self._needed = FallState(
            fallen_ticks=ticks(settings.fall_debounce_ms),
            toppling_ticks=ticks(settings.limp_fall_debounce_ms),
            still_ticks=ticks(settings.limp_fall_still_ms),
            upright_ticks=ticks(settings.limp_fall_arm_ms),
        )

    @property
    def fallen(self) -> bool:
        return self.state.fallen_ticks >= self._needed.fallen_ticks

    @property
    def toppling(self) -> bool:
        return self.state.toppling_ticks >= self._needed.toppling_ticks

    @property
    def stayed_upright(self) -> bool:
        return self.state.upright_ticks >= self._needed.upright_ticks

    @property
    def landed(self) -> bool:
        return self.state.still_ticks >= self._needed.still_ticks and not self.toppling

    def is_upright(self, sample: BusSample) -> bool:
        return sample.gravity[2] <= self._settings.limp_fall_tilt_z

    def update(self, sample: BusSample) -> None:
        settings = self._settings
        gx, gy, gz = sample.gravity
        wx, wy, wz = sample.gyro
        gz_rate = wy * gx - wx * gy  # d(gz)/dt: the z component of -cross(gyro, gravity).
        predicted_gz = gz + gz_rate * settings.limp_fall_lookahead_ms / 1000
        fallen = sample.imu_ready and gz > settings.fall_gravity_z
        tilting = sample.imu_ready and not self.is_upright(sample) and gz_rate > 0
        toppling = tilting and predicted_gz > settings.limp_fall_predict_z
        still = wx * wx + wy * wy + wz * wz < settings.limp_fall_still_rate**2
        self.state.fallen_ticks = self.state.fallen_ticks + 1 if fallen else 0
        self.state.toppling_ticks = self.state.toppling_ticks + 1 if toppling else 0
        self.state.still_ticks = self.state.still_ticks + 1 if still else 0
        self.state.upright_ticks = self.state.upright_ticks + 1 if self.is_upright(sample) else 0
        self.state.armed |= self.stayed_upright
