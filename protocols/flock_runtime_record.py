"""The files in `run/flockd`, which outlive flockd but not a reboot. Times are CLOCK_MONOTONIC."""

from typing import Literal

from protocols.base_models import Result


class JoinedRun(Result):
    task_id: str
    began_at: float
    first_state_ns: int | None = None
    """The `t_ns` of the first `robot.state` that flockd saw during the run."""


class Withdrawal(Result):
    """Takes the robot out of every run that began before `at`."""

    at: float
    reason: str


class OwnRun(Result):
    """A run that this robot began. Another robot may have taken it over."""

    task_id: str
    cancelled: str | None = None
    """Why it was cancelled, if it was."""


class RunsRecord(Result):
    """`runs.json`."""

    format_version: Literal[1] = 1
    runs: tuple[JoinedRun, ...] = ()
    withdrawal: Withdrawal | None = None
    own_runs: tuple[OwnRun, ...] = ()


class LeftRecord(Result):
    """`left.json`, which exists while the robot has left a flock that the disk still names."""

    format_version: Literal[1] = 1
