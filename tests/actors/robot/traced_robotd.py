"""Runs a real daemon, and logs each blocking operation with the pid of the process that did it.

While the file named by $STALL_FSYNC_WHILE exists, every fsync blocks.
"""

import grp
import os
import sys
import time
from pathlib import Path

from actors.__main__ import main
from actors.robot import sound_synth

_STARTS_A_PROCESS = {"subprocess.Popen", "os.fork", "os.posix_spawn", "os.system", "os.exec"}


def log_operation(name):
    os.write(sys.stderr.fileno(), f"traced {os.getpid()} {name}\n".encode())


def trace(module, name):
    real = getattr(module, name)

    def traced(*arguments):
        log_operation(name)
        while name == "fsync" and Path(os.environ["STALL_FSYNC_WHILE"]).exists():
            time.sleep(0.01)
        return real(*arguments)

    setattr(module, name, traced)


if __name__ == "__main__":
    trace(os, "fsync")
    trace(os, "fdatasync")
    trace(os, "getgrouplist")
    trace(grp, "getgrall")
    trace(sound_synth, "render")
    sys.addaudithook(lambda event, _: event in _STARTS_A_PROCESS and log_operation("spawn"))
    sys.exit(main())
