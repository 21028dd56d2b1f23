"""Whether the robot has fallen, and whether it is about to."""

from actors.robot.hardware import BusSample
from protocols.robot_settings import SafetySettings


class Streak:
    """True once a condition has held for a time, counted in ticks; one exception starts it over."""

    def __init__(self, duration_ms: int, hz: float) -> None:
        self._needed = max(1, round(duration_ms / 1000 * hz))
        self._count = 0

    def __bool__(self) -> bool:
        return self._count >= self._needed

    def update(self, holds: bool) -> None:
        self._count = self._count + 1 if holds else 0


class FallDetector:
    def __init__(self, settings: SafetySettings, hz: float) -> None:
        self._settings = settings
        self.fallen = Streak(settings.fall_debounce_ms, hz)
        self.toppling = Streak(settings.limp_fall_debounce_ms, hz)
        self.at_rest = Streak(settings.limp_fall_still_ms, hz)

    def is_upright(self, sample: BusSample) -> bool:
        return sample.gravity[2] <= self._settings.limp_fall_tilt_z

    def update(self, sample: BusSample) -> None:
        settings = self._settings
        (gx, gy, gz), (wx, wy, wz) = sample.gravity, sample.gyro
        tipping_rate = wy * gx - wx * gy  # The z part of -(gyro x gravity).
        predicted_z = gz + tipping_rate * settings.limp_fall_lookahead_ms / 1000
        self.fallen.update(sample.imu_ready and gz > settings.fall_gravity_z)
        self.toppling.update(
            sample.imu_ready
            and not self.is_upright(sample)
            and tipping_rate > 0
            and predicted_z > settings.limp_fall_predict_z
        )
        self.at_rest.update(wx * wx + wy * wy + wz * wz < settings.limp_fall_still_rate**2)
