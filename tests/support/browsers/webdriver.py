"""What Firefox and WebKit share: a process in the namespace, and WebDriver's input actions."""

import contextlib
import os
import signal
import subprocess

import psutil

_KEY_VALUES = {"Space": " ", "Enter": "\ue007", "ArrowUp": "\ue013"}


@contextlib.contextmanager
def process_in(network, home, *command, **variables):
    """Runs a program with only these environment variables, and then kills all its processes."""
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home), **variables}
    with subprocess.Popen([*network.inside, *command], env=env, stdin=subprocess.DEVNULL) as main:
        try:
            yield main
        finally:
            tree = psutil.Process(main.pid).children(recursive=True)
            main.kill()
            for each in tree:
                with contextlib.suppress(psutil.NoSuchProcess):
                    # Xvfb removes its lock file only if it is asked to end.
                    each.send_signal(signal.SIGTERM if each.name() == "Xvfb" else signal.SIGKILL)


class Input:
    """A subclass's `perform` runs the actions of one input source."""

    def key(self, code, *, down, repeat=False):
        """WebDriver makes an auto-repeat of a press of a key that is down already."""
        value = _KEY_VALUES.get(code) or code.removeprefix("Key").lower()
        kinds = ["keyDown"] if repeat else ["keyUp", "keyDown"] if down else ["keyUp"]
        actions = [{"type": kind, "value": value} for kind in kinds]
        self.perform({"type": "key", "id": "keyboard", "actions": actions})

    def click(self, x, y, count):
        self.point("mouse", "mouse", move_to(x, y), *count * (DOWN, UP))

    def point(self, name, kind, *actions):
        source = {"type": "pointer", "id": name, "parameters": {"pointerType": kind}}
        self.perform(source | {"actions": actions})


DOWN = {"type": "pointerDown", "button": 0}
UP = {"type": "pointerUp", "button": 0}


def move_to(x, y):
    return {"type": "pointerMove", "x": round(x), "y": round(y), "duration": 0}
