"""What configd stores about behaviours: on the disk, and under `/run`."""

from typing import Literal

from protocols.base_models import Result
from protocols.behaviour import Behaviour


class InstalledRecord(Result):
    """`var/lib/robot/config/behaviours/NAME/behaviour.json`."""

    format_version: Literal[1] = 1
    program: str
    """The file to run, as a path from the folder of this record."""
    enabled: bool = False
    permissions: tuple[str, ...] = ()
    suspended: str | None = None
    """Why it does not start at boot, though it may be enabled."""


class StatusRecord(Result):
    status: Behaviour
    started_ns: int


class StatusesRecord(Result):
    """`run/configd/behaviours.json`. It is absent at the first start after a boot."""

    format_version: Literal[1] = 1
    behaviours: tuple[StatusRecord, ...] = ()
