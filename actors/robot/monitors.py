"""The slow limits: servo heat and the battery."""

from enum import IntEnum

from protocols.robot_settings import SafetySettings

EMPTY_VOLTS, FULL_VOLTS, RECOVERED_VOLTS = 6.6, 8.2, 6.9
_SMOOTHING = 0.1
_EMPTY_READINGS = 3


class ThermalLevel(IntEnum):
    COOL = 0
    SLOW = 1
    SIT = 2


class ThermalMonitor:
    """A level starts at its threshold, and ends only some degrees below it."""

    def __init__(self, settings: SafetySettings) -> None:
        self.level = ThermalLevel.COOL
        self._thresholds_c = {
            ThermalLevel.SLOW: settings.thermal_slow_c,
            ThermalLevel.SIT: settings.thermal_sit_c,
        }
        self._hysteresis_c = settings.thermal_hysteresis_c

    def update(self, hottest_c: float) -> None:
        reached = [
            level
            for level, threshold_c in self._thresholds_c.items()
            if hottest_c >= threshold_c - (self._hysteresis_c if level <= self.level else 0)
        ]
        self.level = max(reached, default=ThermalLevel.COOL)


class BatteryMonitor:
    """Takes one reading a second. The pack sags under load, so no single reading decides."""

    def __init__(self) -> None:
        self.volts: float | None = None
        self.empty = False
        self._low_readings = 0

    def update(self, volts: float) -> None:
        before = volts if self.volts is None else self.volts
        self.volts = before + _SMOOTHING * (volts - before)
        self._low_readings = self._low_readings + 1 if self.volts <= EMPTY_VOLTS else 0
        if self._low_readings >= _EMPTY_READINGS:
            self.empty = True
        elif self.volts >= RECOVERED_VOLTS:
            self.empty = False


def charge_percent(volts: float) -> float:
    return min(max((volts - EMPTY_VOLTS) / (FULL_VOLTS - EMPTY_VOLTS), 0.0), 1.0) * 100
