"""Reads the baud rate that a program has set on a pty. The pty itself ignores that rate."""

import termios

from protocols.dynamixel import BAUD, FACTORY_BAUD


def line_baud(pty: int) -> int:
    """FACTORY_BAUD if the pty is set to that rate, else BAUD. `pty` is the fd of either end."""
    return FACTORY_BAUD if termios.tcgetattr(pty)[5] == termios.B57600 else BAUD
