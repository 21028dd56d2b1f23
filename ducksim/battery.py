"""The simulated 2S battery. Its resistance, capacity and discharge curve are our guesses."""

from dataclasses import dataclass

NOMINAL_VOLTS = 7.4
INTERNAL_OHMS = 0.15
"""Of the cells, their protection circuit and the wiring."""
CAPACITY_AH = 2.6
DISCHARGE_VOLTS = 1.6
"""The voltage falls by this much, in a straight line, between full and empty."""
CUT_OFF_VOLTS = 6.0
BOARD_A = 0.4
"""What the computer, the sensors and the idle servos draw."""


@dataclass
class Battery:
    volts: float = NOMINAL_VOLTS
    """Its voltage while the motors draw nothing."""
    drains: bool = False

    def supply(self, motors_a: float, seconds: float) -> None:
        if self.drains and self.volts > CUT_OFF_VOLTS:
            used_ah = (BOARD_A + motors_a) * seconds / 3600
            self.volts -= DISCHARGE_VOLTS * used_ah / CAPACITY_AH
