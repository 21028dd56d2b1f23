"""Follows docs/tutorial.md as its reader would, with two terminals in an empty folder."""

import os
import re
import signal
import subprocess
from functools import partial

from actors.runtime.parent_death import die_with
from protocols.services import WORLD, Layout
from tests.support.daemon import PROJECT
from tests.support.socket_client import SocketClient
from tests.support.waiting import wait_for

PAGE = (PROJECT / "docs/tutorial.md").read_text()
FROM_A_CLONE, FROM_A_WHEEL = re.findall(r"(?s)```sh\n(.*?)```", PAGE)
FILES = dict(re.findall(r"(?s)Save this as `(\S+)`:\s+```python\n(.*?)```", PAGE))
STEPS = [
    step.partition("\n")[::2]
    for block in re.findall(r"(?s)```console\n(.*?)```", PAGE)
    for step in re.split(r"(?m)^\$ ", block)[1:]
]
"""Each command, and what the page says that it prints."""

_AFTER_A_MOMENT = ("robotctl behaviour logs", "robotctl behaviour list")
_DUCK_TIMEOUT_S = 3.0


def install(commands, folder):
    """Runs one of the page's ways to get robotctl. Returns the PATH that it leaves."""
    script = f'{commands}\necho "$PATH"'
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, text=True).splitlines()[-1]


def shows(output, promised):
    """Whether the output has the promised text, with any numbers, and anything for each `…`."""

    def plain(text):
        return " ".join(re.sub(r"\d+(\.\d+)?", "0", text).split())

    pieces = (re.escape(plain(piece)) for piece in promised.split("…"))
    return bool(re.search(".*".join(pieces), plain(output)))


class Reader:
    def __init__(self, folder, path):
        self._folder = folder
        env = {name: value for name, value in os.environ.items() if not name.startswith("ROBOT_")}
        env.update(PATH=path, TMPDIR=str(folder))
        self._terminal = {"cwd": folder, "env": env, "shell": True, "stderr": subprocess.STDOUT}
        self._simulator = None
        self.root = folder / f"ducktroupe-{os.getuid()}"
        for name, text in FILES.items():
            (folder / name).write_text(text)

    def follow(self):
        """Yields each command, once it has printed what the page promises."""
        for command, promised in STEPS:
            print(f"$ {command}")
            if command.startswith("robotctl sim"):
                self._restart_simulator(command)
                output = self.first_terminal
            elif command.startswith(_AFTER_A_MOMENT):
                output = self._repeat_until(command, promised)
            else:
                output = self.run(command)
            print(output)
            assert shows(output, promised)
            yield command

    def run(self, command):
        done = subprocess.run(command, **self._terminal, stdout=subprocess.PIPE, text=True)
        assert done.returncode == (5 if "robotctl: refused" in done.stdout else 0), done.stdout
        return done.stdout

    def world(self, method, /, **params):
        with SocketClient(Layout(self.root).socket(WORLD)) as client:
            return client.call(f"world.{method}", **params)

    @property
    def first_terminal(self):
        return (self._folder / "terminal.txt").read_text()

    def close(self):
        if self._simulator:
            self._simulator.kill()
            self._simulator.wait()
            print(self.first_terminal)

    def _repeat_until(self, command, promised):
        return wait_for(lambda: shows(text := self.run(command), promised) and text, promised)

    def _restart_simulator(self, command):
        if self._simulator:
            self._simulator.send_signal(signal.SIGINT)
            assert self._simulator.wait() == 0
            assert "Task was destroyed" not in self.first_terminal
        with (self._folder / "terminal.txt").open("w") as terminal:
            self._simulator = subprocess.Popen(
                f"exec {command}",
                **self._terminal,
                stdout=terminal,
                preexec_fn=partial(die_with, os.getpid()),
            )
        wait_for(lambda: "Ctrl-C stops" in self.first_terminal, "the simulator", 120)
        # Other tests keep the machine busier than a reader's, and a starved duck would fall.
        self.world("setPatience", seconds=_DUCK_TIMEOUT_S)
