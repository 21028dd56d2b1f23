"""The simulated 2S battery. Its resistance, capacity and discharge curve are our guesses."""

NOMINAL_VOLTS = 7.4
INTERNAL_OHMS = 0.1
"""Of the cells, their protection circuit and the wiring."""
CAPACITY_AH = 2.6
DISCHARGE_VOLTS = 1.6
"""The voltage falls by this much, in a straight line, between full and empty."""
CUT_OFF_VOLTS = 6.0
BOARD_A = 0.4
"""What the computer, the sensors and the idle servos draw."""


def drained(volts: float, motors_a: float, seconds: float) -> float:
    """What a battery that rests at `volts` rests at after `seconds` more of use."""
    used_ah = (BOARD_A + motors_a) * seconds / 3600
    return volts - DISCHARGE_VOLTS * used_ah / CAPACITY_AH if volts > CUT_OFF_VOLTS else volts
