"""Runs robotctl as a user would: piped, or in a terminal."""

import contextlib
import os
import pty
import select
import subprocess
import sys
import termios

from tests.support.daemon import PROJECT
from tests.support.waiting import wait_for

ROBOTCTL = (sys.executable, "-m", "robotctl")


def environment(root):
    return {**os.environ, "ROBOT_ROOT": str(root), "TERM": "xterm-256color", "PYTHONUTF8": "1"}


def start(root, *arguments, **options):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [*ROBOTCTL, *map(str, arguments)]
    options = {"env": environment(root), **streams, **options}
    return subprocess.Popen(command, cwd=PROJECT, text=True, **options)


def robotctl(root, *arguments, status=0, **options):
    """Runs robotctl until it exits, and checks the exit code and that there is no traceback."""
    with start(root, *arguments, **options) as process:
        out, err = process.communicate()
    assert process.returncode == status, out + err
    assert "Traceback" not in err, err
    return subprocess.CompletedProcess(arguments, status, out, err)


class Terminal:
    """Runs robotctl on a pseudo-terminal of 100 columns and 24 rows."""

    def __init__(self, root, *arguments):
        self._controller_fd, self._terminal_fd = pty.openpty()
        termios.tcsetwinsize(self._terminal_fd, (24, 100))
        self.mode_at_start = self.mode
        self._shown = b""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._terminal_fd)
        env = {**environment(root), "COLUMNS": "100", "LINES": "24"}
        self.process = start(root, *arguments, env=env, start_new_session=True, **streams)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.shown[-3000:])
        os.close(self._controller_fd)
        os.close(self._terminal_fd)

    @property
    def mode(self):
        return termios.tcgetattr(self._terminal_fd)

    @property
    def shown(self):
        with contextlib.suppress(OSError):
            while select.select([self._controller_fd], [], [], 0)[0]:
                self._shown += os.read(self._controller_fd, 65536)
        return self._shown.decode(errors="replace")

    def type(self, keys):
        os.write(self._controller_fd, keys.encode())

    def expect(self, text):
        wait_for(lambda: text in self.shown, repr(text))

    def wait(self):
        wait_for(lambda: (self.shown, self.process.poll())[1] is not None, "robotctl to exit")
        return self.process.returncode
