"""Monitors of servo temperature and battery voltage. Each takes one reading a second."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from protocols.robot_settings import SafetySettings

EMPTY_VOLTS = 6.6
RECOVERED_VOLTS = 6.9
FULL_VOLTS = 8.2
_SMOOTHING = 0.1
_READINGS_FOR_EMPTY = 3


class ThermalLevel(IntEnum):
    COOL = 0
    SLOW = 1
    SIT = 2


@dataclass
class ThermalState:
    level: ThermalLevel = ThermalLevel.COOL


@dataclass
class ThermalMonitor:
    """Sets the thermal level from the hottest servo's temperature.

    A level is entered at its threshold, and is left only when the servo has cooled to more than
    `thermal_hysteresis_c` below that threshold. A servo with no reading may be the hot one, so
    no level is left while there is such a servo.
    """

    settings: SafetySettings
    state: ThermalState

    def update(self, temps_c: Sequence[float | None]) -> None:
        hottest_c = max(each for each in temps_c if each is not None)
        lowest = self.state.level if None in temps_c else ThermalLevel.COOL

        def reached(level: ThermalLevel, threshold_c: float) -> bool:
            margin_c = self.settings.thermal_hysteresis_c if level <= self.state.level else 0
            return hottest_c >= threshold_c - margin_c

        if reached(ThermalLevel.SIT, self.settings.thermal_sit_c):
            self.state.level = ThermalLevel.SIT
        elif reached(ThermalLevel.SLOW, self.settings.thermal_slow_c):
            self.state.level = max(lowest, ThermalLevel.SLOW)
        else:
            self.state.level = lowest


@dataclass
class BatteryState:
    volts: float | None = None
    empty: bool = False
    """Whether the robot may not move."""
    low_readings: int = 0
    last_reading: float | None = None

    @property
    def must_power_off(self) -> bool:
        return self.low_readings >= _READINGS_FOR_EMPTY


@dataclass
class BatteryMonitor:
    """Decides whether the battery is empty.

    The voltage sags under load, so it is smoothed, and the battery counts as empty only after
    several low readings in a row. The robot may have powered off because it was, so it also counts
    as empty if the first reading is under RECOVERED_VOLTS.
    """

    state: BatteryState

    def update(self, volts: float | None) -> None:
        """With no reading, the last one counts again: a silent bus does not charge the battery."""
        state = self.state
        volts = state.last_reading if volts is None else volts
        if volts is None:
            return
        state.last_reading = volts
        if state.volts is None:
            state.volts = volts
            state.empty = volts < RECOVERED_VOLTS
        state.volts += _SMOOTHING * (volts - state.volts)
        state.low_readings = state.low_readings + 1 if state.volts <= EMPTY_VOLTS else 0
        if state.must_power_off:
            state.empty = True
        elif state.volts >= RECOVERED_VOLTS:
            state.empty = False
