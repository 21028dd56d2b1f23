"""The `robot.record` method, and the file names, format and limits of black box recordings."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from protocols.base_models import NoParams, Result
from protocols.method import Effect, Lane, Method
from protocols.robot_settings import RobotSettings
from protocols.services import ROBOTD, Layout

FORMAT = "ducktroupe.black_box"
FORMAT_VERSION = 1
WINDOW_S = 30.0
MAX_BUFFER_BYTES = 4 * 2**20
MAX_FILE_BYTES = 32 * 2**20
"""The largest file that is read, both before and after decompression."""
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
    """Add it to an entry's monotonic time, `at`, to get Unix time."""
    settings: dict[str, dict[str, Any]]
    policies: dict[str, int]
    """The CRC-32 of each policy file, by the name of its slot (such as `walk`) or its skill."""


class Saved(Result):
    path: str
    seconds: float
    ticks: int
    bytes: int


@dataclass(frozen=True)
class RecordingFile:
    number: int
    reason: Reason
    repeat: bool
    path: Path


_NAME = re.compile(rf"([0-9]+)-[0-9]+T[0-9]+Z-({'|'.join(Reason)})(-again)?\.mcap")


def folder(layout: Layout) -> Path:
    return layout.state / "robotd/recordings"


def parse_name(path: Path) -> RecordingFile | None:
    """Parse a recording's file name. Returns None for any other name."""
    found = _NAME.fullmatch(path.name)
    return found and RecordingFile(int(found[1]), Reason(found[2]), bool(found[3]), path)


def controller_settings(settings: RobotSettings) -> dict[str, dict[str, Any]]:
    """The tables of robotd.toml that the control logic reads."""
    return {
        "control": settings.control.model_dump(),
        "safety": settings.safety.model_dump(),
        # Leave out the keys that the owner did not set. A replay treats every recorded key as set
        # by the owner, so a recorded default would override the policy manifest's value.
        "policy": settings.policy.model_dump(exclude_unset=True),
    }


# fmt: off
RECORD = Method("robot.record", NoParams, Saved, "Save the last 30 s of the loop as an MCAP file.",
                service=ROBOTD, effect=Effect.CHANGES, lane=Lane.SLOW, timeout_s=30.0, ours=True)
# fmt: on

# Aliases, kept so that scripts which import these names still work.
Filed = RecordingFile
decisive = controller_settings
MAX_REEL_BYTES = MAX_BUFFER_BYTES
