"""The result of checking one part of the robot."""

from dataclasses import dataclass
from enum import StrEnum

DENIED = "may not be checked by you"


class Level(StrEnum):
    OK = "ok"
    UNCHECKED = "unchecked"
    WARN = "warn"
    FAIL = "fail"


@dataclass(frozen=True)
class Finding:
    level: Level
    part: str
    says: str
    """The rest of a sentence that begins with `part`."""
    next_step: str | None


def ok(part: str, says: str) -> Finding:
    return Finding(Level.OK, part, says, None)


def warn(part: str, says: str, next_step: str) -> Finding:
    return Finding(Level.WARN, part, says, next_step)


def fail(part: str, says: str, next_step: str) -> Finding:
    return Finding(Level.FAIL, part, says, next_step)


def denied(part: str) -> Finding:
    return Finding(Level.UNCHECKED, part, DENIED, 'use sudo, or join the "robot" group')


def unchecked(part: str, dependency: str) -> Finding:
    return Finding(Level.UNCHECKED, part, "could not be checked", f"see to {dependency} first")
