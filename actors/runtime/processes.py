"""What ties one process to another: a lock that they share, and a parent's death."""

import ctypes
import fcntl
import os
import signal
import time

_PR_SET_PDEATHSIG = 1
_LOCK_POLL_S = 0.01
_prctl = ctypes.CDLL(None).prctl


def lock_within(fd: int, patience_s: float) -> bool:
    """Take a file's lock, which lasts until every copy of `fd` is closed. False if it is held."""
    deadline = time.monotonic() + patience_s
    while True:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() > deadline:
                return False
            time.sleep(_LOCK_POLL_S)


def die_with(parent_pid: int) -> None:
    """Have the kernel end this process with its parent, even if it is hung or stopped by then."""
    _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent_pid:
        os._exit(1)
