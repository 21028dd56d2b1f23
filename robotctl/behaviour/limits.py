"""The limits that a behaviour's process sets on itself.

They catch mistakes, with a traceback, in the simulator and on a kernel without cgroup limits. A
program that evades them meets those of its systemd unit.
"""

import os
import resource
import signal

MAX_DATA_BYTES = 256 * 1024 * 1024
"""Address space that may be written to. Libraries and threads reserve more than they use."""
SPIN_S = 5.0
NICENESS = 10
_RESERVE_BYTES = 64 * 1024 * 1024


class Spinning(BaseException):
    """It is no Exception, so that a program's `except Exception` does not hide it."""


def apply() -> None:
    os.nice(max(0, NICENESS - os.nice(0)))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy reserves memory for each thread.
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_DATA_BYTES, MAX_DATA_BYTES + _RESERVE_BYTES))
    waits = _wait_count()

    def check_for_spinning(*_: object) -> None:
        nonlocal waits
        earlier, waits = waits, _wait_count()
        if waits == earlier:
            raise Spinning(f"it used the CPU for {SPIN_S:g} s without waiting for anything")

    signal.signal(signal.SIGPROF, check_for_spinning)
    signal.setitimer(signal.ITIMER_PROF, SPIN_S, SPIN_S)


def lift_memory_limit() -> None:
    """Make room for reporting an error."""
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (hard, hard))


def _wait_count() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
