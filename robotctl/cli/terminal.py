"""Borrows the terminal, and gives it back however the command ends."""

import contextlib
import os
import select
import signal
import sys
from collections.abc import Callable, Iterator


def unwind_on_signals() -> None:
    """Make a kill or a hang-up run the `finally` blocks, as Ctrl-C does."""
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))


@contextlib.contextmanager
def keyboard() -> Iterator[Callable[[float], bytes]]:
    """A function that waits so many seconds for keys. It raises EOFError when there can be none."""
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
        # Ctrl-Z would strand the terminal, and Ctrl-S, beside the steering keys, would freeze it.
        mode = termios.tcgetattr(terminal)
        mode[tty.CC][termios.VSUSP] = bytes([os.fpathconf(terminal, "PC_VDISABLE")])
        mode[tty.IFLAG] &= ~termios.IXON
        termios.tcsetattr(terminal, termios.TCSANOW, mode)
        yield read
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(terminal, termios.TCSAFLUSH, saved)
