"""Refuses a command that needs the simulator, on a machine that cannot run it."""

import sys
from importlib.util import find_spec

from robotctl.cli.exit_codes import CommandError


def require_simulator() -> None:
    if sys.platform != "linux":
        raise CommandError("the simulator runs on Linux only")
    if not (find_spec("mujoco") and find_spec("ducksim")):
        raise CommandError("a robot's release has no simulator: install ducktroupe on a computer")
