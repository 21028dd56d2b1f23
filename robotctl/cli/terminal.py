"""Reads single key presses, and restores the terminal's mode afterwards."""

import contextlib
import os
import select
import signal
import sys
from collections.abc import Callable, Iterator


def unwind_on_signals() -> None:
    """Make SIGTERM, SIGHUP and SIGQUIT run `finally` blocks, as Ctrl-C does."""
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))


@contextlib.contextmanager
def keyboard() -> Iterator[Callable[[float], bytes]]:
    """Yields `read(timeout_s)`, which returns typed bytes, or raises EOFError if stdin closes."""
    import termios
    import tty

    terminal = sys.stdin.fileno()

    def read(timeout_s: float) -> bytes:
        if not select.select([terminal], [], [], timeout_s)[0]:
            return b""
        if not (typed := os.read(terminal, 4096)):
            raise EOFError
        return typed

    saved = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal)
        # Disable Ctrl-Z, which would leave the terminal in this mode, and Ctrl-S, which would
        # freeze the output and is easy to hit while steering.
        mode = termios.tcgetattr(terminal)
        mode[tty.CC][termios.VSUSP] = bytes([os.fpathconf(terminal, "PC_VDISABLE")])
        mode[tty.IFLAG] &= ~termios.IXON
        termios.tcsetattr(terminal, termios.TCSANOW, mode)
        yield read
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(terminal, termios.TCSAFLUSH, saved)
