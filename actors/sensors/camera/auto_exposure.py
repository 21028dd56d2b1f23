"""Chooses the IMX219's shutter and gain from the picture's brightness."""

from typing import NamedTuple

TARGET_LUMA = 90
TOLERANCE = 0.12
PERIOD_S = 0.25
"""A new setting takes a few frames to show."""

UNITY_GAIN = 256
MAX_GAIN = 11
MIN_LINES = 4
SHARP_LINES = 600
"""11 ms, the longest shutter that does not blur a walking robot's picture."""
MAX_LINES = 1200
"""23 ms. A shutter longer than the frame would lower the frame rate."""
INITIAL_LIGHT = SHARP_LINES * 4.0

_MAX_STEP = 3.0


class SensorExposure(NamedTuple):
    lines: int
    gain: int


class AutoExposure:
    def __init__(self, light: float = INITIAL_LIGHT) -> None:
        self.light = light
        """The shutter's lines times the gain."""
        self._due_at = 0.0

    @property
    def setting(self) -> SensorExposure:
        """More light comes first from the shutter, then from gain, and last from a long shutter."""
        gain = min(MAX_GAIN, max(1.0, self.light / SHARP_LINES))
        return SensorExposure(round(self.light / gain), round(gain * UNITY_GAIN))

    def is_due(self, now: float) -> bool:
        return now >= self._due_at

    def update(self, mean_luma: float, now: float) -> None:
        self._due_at = now + PERIOD_S
        # The ISP's gamma makes luma grow more slowly than light, so this step falls a little short.
        step = TARGET_LUMA / max(1.0, mean_luma)
        if abs(step - 1) > TOLERANCE:
            light = self.light * min(_MAX_STEP, max(1 / _MAX_STEP, step))
            self.light = min(MAX_LINES * MAX_GAIN, max(MIN_LINES, light))
