"""Starts one real service as a process tree, for a test."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.support.waiting import wait_for

PROJECT = Path(__file__).parents[2]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def worker_pid(log, role):
    """The pid that a daemon's log last gave for a role."""
    return int(re.findall(rf"{role} is ready, pid (\d+)", log)[-1])


class Daemon:
    """A real service under `root`, with a stand-in for systemd's notification socket."""

    def __init__(self, name, root, *arguments, module="actors", env=(), prefix=()):
        self.root = root
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        # A path, as an abstract name would not reach into another network namespace.
        self._folder = tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp")
        address = f"{self._folder.name}/notify"
        self.notify.bind(address)
        self.notify.settimeout(0.1)
        self.process = subprocess.Popen(
            [*prefix, sys.executable, "-m", module, name, "--root", root, *arguments],
            cwd=PROJECT,
            env={**os.environ, "NOTIFY_SOCKET": address, **dict(env)},
            stderr=self._log,
        )

    def __enter__(self):
        try:
            self.wait_for_notice("READY=1")
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        print(self.log)
        self.process.kill()
        self.process.wait()
        self.notify.close()
        self._folder.cleanup()
        self._log.close()

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 24, 0).decode()

    def wait_for_notice(self, state):
        def received():
            with contextlib.suppress(TimeoutError):
                return state in self.notify.recv(4096).decode()
            assert self.process.poll() is None, self.log
            return False

        wait_for(received, state)

    def pid(self, role):
        return worker_pid(self.log, role)

    def tree(self):
        supervisor = psutil.Process(self.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]
