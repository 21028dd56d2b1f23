"""One module here is one daemon that the simulator runs, named after the module.

    FLOCK = False                       # Whether a run with several ducks needs it.

    def provision(duck: Duck) -> None:  # Runs at every start, before any daemon does.
        duck.configure("tofd.toml", {"sensor": {"backend": "ducksim.depth.Sensor"}})

A module may also define `hints(duck) -> list[str]`, lines for the user once all is ready, and
`command(duck) -> list[str]`, which replaces `Duck.command` and is asked at every restart.
"""

import pkgutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ducksim.default_config import write_defaults
from protocols.services import WORLD, Layout

PYTHON = (sys.executable, "-P", "-m")
"""Runs a module of this installation, whatever the current folder holds."""


@dataclass(frozen=True)
class Duck:
    number: int
    """From 1."""
    world_root: Path
    seed: int
    base_port: int
    broker: str | None = None
    """The flock's broker, as `mqtt://HOST:PORT`. None without flockd, or the `lan` extra."""
    announce: bool = False
    """Whether the user asked for it to be announced on the LAN."""

    @property
    def name(self) -> str:
        return f"duck-{self.number}"

    @property
    def layout(self) -> Layout:
        return Layout(self.world_root / self.name)

    @property
    def world_socket(self) -> Path:
        return Layout(self.world_root).socket(WORLD)

    def configure(self, file: str, tables: Mapping[str, object]) -> None:
        """Write a TOML file in `etc/robot`, keeping the user's edits. Paths become strings."""
        write_defaults(self.layout.config / file, tables)

    def command(self, daemon: str) -> list[str]:
        """The installed release's program if there is one, as on a board; otherwise our own."""
        installed = self.layout.resolve("/opt/robot/daemon/current/bin") / daemon
        program = [str(installed)] if installed.exists() else [*PYTHON, "actors", daemon]
        return [*program, "--root", str(self.layout.root)]


def names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))
