"""A pty carries bytes at any speed, but remembers the one that its user asked for."""

import termios

from protocols.dynamixel import BAUD, FACTORY_BAUD


def line_baud(pty: int) -> int:
    """The `baud` for `EmulatedBus.receive`, from either end of the pty."""
    return FACTORY_BAUD if termios.tcgetattr(pty)[5] == termios.B57600 else BAUD
