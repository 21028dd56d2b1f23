"""The black box: `robot.record`, and the names, version and limits of what it saves."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from protocols.method import Effect, Lane, Method
from protocols.models import NoParams, Result
from protocols.robot_settings import RobotSettings
from protocols.services import ROBOTD, Layout

FORMAT = "ducktroupe.black_box"
FORMAT_VERSION = 1
WINDOW_S = 30.0
MAX_REEL_BYTES = 4 * 2**20
MAX_FILE_BYTES = 32 * 2**20
"""For reading, both as stored and as unpacked."""
MAX_MESSAGES = 100_000


class Reason(StrEnum):
    FALL = "fall"
    HALT = "halt"
    FAULT = "fault"
    CRASH = "crash"
    REQUEST = "request"


class Setup(Result):
    """A recording's first message."""

    reason: Reason
    build: str
    unix_offset_s: float
    """Added to an `at`, it gives the time of day."""
    settings: dict[str, dict[str, Any]]
    policies: dict[str, int]
    """The CRC-32 of each slot's file."""


class Saved(Result):
    path: str
    seconds: float
    ticks: int
    bytes: int


@dataclass(frozen=True)
class Filed:
    number: int
    reason: Reason
    repeat: bool
    path: Path


_NAME = re.compile(rf"([0-9]+)-[0-9]+T[0-9]+Z-({'|'.join(Reason)})(-again)?\.mcap")


def folder(layout: Layout) -> Path:
    return layout.state / "robotd/recordings"


def parse_name(path: Path) -> Filed | None:
    """None for a file that robotd did not name, which it therefore never deletes."""
    found = _NAME.fullmatch(path.name)
    return found and Filed(int(found[1]), Reason(found[2]), bool(found[3]), path)


def decisive(settings: RobotSettings) -> dict[str, dict[str, Any]]:
    """The tables of robotd.toml that the control logic reads."""
    return {
        "control": settings.control.model_dump(),
        "safety": settings.safety.model_dump(),
        # A key that is set wins over a manifest, so a default must not pass for one.
        "policy": settings.policy.model_dump(exclude_unset=True),
    }


# fmt: off
RECORD = Method("robot.record", NoParams, Saved, "Save the last 30 s of the loop as an MCAP file.",
                service=ROBOTD, effect=Effect.CHANGES, lane=Lane.SLOW, timeout_s=30.0, ours=True)
# fmt: on
