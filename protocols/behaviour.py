"""The `behaviour.*` methods: an owner's own programs, which configd stores and runs."""

import base64
import binascii
import json
import re
from enum import StrEnum
from typing import Annotated, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from protocols.base_models import Empty, Maybe, NoParams, Params, Result
from protocols.method import Effect, Method
from protocols.net import Removed
from protocols.services import CONFIGD
from protocols.system import Logs
from protocols.via_and_priority import Via

MAX_BEHAVIOURS = 32
MAX_ACTIVE = 3
MAX_NAME_LENGTH = 24
"""A behaviour's Unix account is named after it, and an account's name has at most 31 characters."""
MAX_FILES = 64
MAX_PROGRAM_BYTES = 700 * 1024
"""As base64, this fits in one line to configd."""
MAX_PATH_BYTES = 128
MAX_RESULT_BYTES = 1024
MAX_REASON_LENGTH = 300
FLOCK_LEASE_S = 20.0
"""A behaviour that a flock started is stopped if flockd has not asked for it for this long."""


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]*", name) or len(name) > MAX_NAME_LENGTH:
        raise ValueError(
            f"a behaviour's name is 1 to {MAX_NAME_LENGTH} of the letters A to Z, digits, _ and -, "
            "and does not begin with -"
        )
    return name


def _check_path(path: str) -> str:
    parts = path.split("/")
    if not all(parts) or any(part.startswith(".") for part in parts) or "\\" in path:
        raise ValueError('a path is relative, with "/" between parts that do not begin with "."')
    if not path.isprintable() or len(path.encode()) > MAX_PATH_BYTES:
        raise ValueError(f"a path is printable text of at most {MAX_PATH_BYTES} bytes")
    return path


def check_result(value: JsonValue) -> JsonValue:
    try:
        size = len(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"a result must be JSON: {error}") from None
    if size > MAX_RESULT_BYTES:
        raise ValueError(f"a result is at most {MAX_RESULT_BYTES} bytes of JSON, not {size}")
    return value


Name = Annotated[str, AfterValidator(check_name)]
Instant = Annotated[int, Field(ge=-(2**63), lt=2**63)]
"""In nanoseconds, on this robot's CLOCK_MONOTONIC."""
RunId = Annotated[str, Field(min_length=1, max_length=128)]


class State(StrEnum):
    STOPPED = "stopped"
    STARTING = "starting"
    """Its interpreter is loading."""
    READY = "ready"
    """It has loaded, and waits for a flock's starting instant."""
    RUNNING = "running"
    WAITING = "waiting"
    """It has crashed, or the robot was not free, and it will be started again."""
    FINISHED = "finished"
    FAILED = "failed"
    SUSPENDED = "suspended"
    """A person stopped the robot. It stays off until someone starts it, even after a reboot."""

    @property
    def is_active(self) -> bool:
        return self in (State.STARTING, State.READY, State.RUNNING, State.WAITING)


class Ending(StrEnum):
    """Why a behaviour's process ended, other than by finishing or by being stopped."""

    CRASHED = "crashed"
    INTERRUPTED = "interrupted"
    """It did not catch a temporary refusal, such as when a person is driving."""
    OUT_OF_MEMORY = "out_of_memory"
    SPINNING = "spinning"
    """It has used the CPU for a long time without once waiting."""


class Refusal(StrEnum):
    """The `cause` of a refused `behaviour.*` call."""

    UNKNOWN_BEHAVIOUR = "unknown_behaviour"
    RUN_ENDED = "run_ended"
    NOT_OPEN_TO_FLOCK = "not_open_to_flock"
    ALREADY_RUNNING = "already_running"
    TOO_MANY = "too_many"
    BAD_PROGRAM = "bad_program"
    NOT_SAVED = "not_saved"


class Permission(StrEnum):
    NETWORK = "network"
    FLOCK = "flock"
    """A flock may start it."""


class Behaviour(Result):
    name: str
    state: State
    enabled: bool
    """Whether it starts at boot."""
    permissions: tuple[Permission, ...]
    cause: Maybe[str] = None
    """An `Ending`: why its last process ended."""
    reason: Maybe[str] = None
    """Why it is in this state. After a crash, the last line of its traceback."""
    crashes: int = 0
    """How many times in a row it has crashed, since someone started it."""
    run_id: Maybe[str] = None
    """Present if a flock started it."""
    result: Maybe[JsonValue] = None
    """What it last passed to `robotctl.behaviour.set_result`."""
    warning: Maybe[str] = None
    """Present while a change to it is in effect but not saved."""


class Behaviours(Result):
    behaviours: tuple[Behaviour, ...]


class Named(Params):
    name: Name


class File(Params):
    path: Annotated[str, AfterValidator(_check_path)]
    data: Annotated[str, Field(repr=False)]
    """Base64."""

    def contents(self) -> bytes:
        try:
            return base64.b64decode(self.data, validate=True)
        except (binascii.Error, ValueError):
            raise ValueError(f"the data of {self.path} is not base64") from None


class Add(Named):
    files: Annotated[tuple[File, ...], Field(min_length=1, max_length=MAX_FILES)]
    """The program is the first of `__main__.py`, `main.py` and `NAME.py` that is among them."""

    @property
    def main(self) -> str:
        paths = {file.path for file in self.files}
        for candidate in ("__main__.py", "main.py", f"{self.name}.py"):
            if candidate in paths:
                return candidate
        raise ValueError(f"there is no __main__.py, main.py or {self.name}.py to run")

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        paths = [file.path for file in self.files]
        for path in paths:
            if paths.count(path) > 1 or any(other.startswith(f"{path}/") for other in paths):
                raise ValueError(f"{path} is given twice")
        if sum(len(file.contents()) for file in self.files) > MAX_PROGRAM_BYTES:
            raise ValueError(f"a behaviour's files are at most {MAX_PROGRAM_BYTES // 1024} KiB")
        _ = self.main  # Raises if no file is the program.
        return self


class Remove(Named):
    with_state: bool = False
    """Also delete its state folder."""


class SetEnabled(Named):
    enabled: bool


class SetPermission(Named):
    permission: Permission
    granted: bool


class LogQuery(Named):
    lines: Annotated[int, Field(ge=0)] = 40


class FlockRun(Named):
    run_id: RunId


class FlockStart(FlockRun):
    index: Annotated[int, Field(ge=0)]
    count: Annotated[int, Field(ge=1, le=1000)]
    began_ns: Instant
    """When the run began. A person's stop since then keeps the behaviour from running."""
    at_ns: Instant | None = None
    """When the program begins. Until this is given, its interpreter loads and then waits."""

    @model_validator(mode="after")
    def _check_index(self) -> Self:
        if self.index >= self.count:
            raise ValueError("index counts from 0, and must be below count")
        return self


class Launch(Result):
    program: Maybe[str] = None
    """The file to run, within the behaviour's folder. If it is absent, ask again."""
    index: int = 0
    count: int = 1
    at_ns: Maybe[int] = None


class Fail(Params):
    cause: Ending
    reason: Annotated[str, Field(max_length=MAX_REASON_LENGTH)]

    @classmethod
    def of_exit(cls, status: int) -> Self:
        """A negative status is a signal's number."""
        how = f"exited with {status}" if status > 0 else f"was killed by signal {-status}"
        return cls(cause=Ending.CRASHED, reason=f"it {how}")


class SetResult(Params):
    result: Annotated[JsonValue, AfterValidator(check_result)]


_ACTS = Effect.ACTS
_CHANGES = Effect.CHANGES

# fmt: off
ADD = Method("behaviour.add", Add, Behaviour,
             "Install a program. One that it replaces keeps its state and permissions.",
             service=CONFIGD, effect=_CHANGES, timeout_s=20.0, ours=True)
REMOVE = Method("behaviour.remove", Remove, Removed, "Stop a behaviour, and delete it.",
                service=CONFIGD, effect=_CHANGES, timeout_s=20.0, ours=True)
LIST = Method("behaviour.list", NoParams, Behaviours, "Each behaviour, and what it is doing.",
              service=CONFIGD, via=Via.NETWORK, ours=True)
START = Method("behaviour.start", Named, Behaviour,
               "Start a behaviour, even a suspended one, without waiting for it to load.",
               service=CONFIGD, effect=_ACTS, via=Via.NETWORK, ours=True)
STOP = Method("behaviour.stop", Named, Behaviour,
              "Stop a behaviour. An enabled one starts again at the next boot.",
              service=CONFIGD, effect=_ACTS, via=Via.NETWORK, never_stale=True, ours=True)
SET_ENABLED = Method("behaviour.setEnabled", SetEnabled, Behaviour,
                     "Choose whether a behaviour starts at boot.",
                     service=CONFIGD, effect=_CHANGES, ours=True)
SET_PERMISSION = Method("behaviour.setPermission", SetPermission, Behaviour,
                        "Grant or revoke a permission. A running behaviour may restart.",
                        service=CONFIGD, effect=_CHANGES, ours=True)
LOGS = Method("behaviour.logs", LogQuery, Logs,
              "The end of what a behaviour has printed: at most 500 lines and 48 KiB.",
              service=CONFIGD, timeout_s=15.0, ours=True)
RUN_IN_FLOCK = Method("behaviour.runInFlock", FlockStart, Behaviour,
                      "For flockd: run a behaviour once, for as long as this call is repeated.",
                      service=CONFIGD, effect=_ACTS, latest_wins=True, ours=True)
STOP_IN_FLOCK = Method("behaviour.stopInFlock", FlockRun, Behaviour,
                       "For flockd: stop a behaviour, only if that run started it.",
                       service=CONFIGD, effect=_ACTS, never_stale=True, ours=True)
BEGIN = Method("behaviour.begin", NoParams, Launch,
               "For a behaviour's interpreter: say that it has loaded, and learn what to run.",
               service=CONFIGD, effect=_ACTS, timeout_s=20.0, ours=True)
FAIL = Method("behaviour.fail", Fail, Empty,
              "For a behaviour's interpreter: say why the program ended with an error.",
              service=CONFIGD, effect=_ACTS, ours=True)
SET_RESULT = Method("behaviour.setResult", SetResult, Empty,
                    "For a behaviour: leave a result, of up to 1 KiB.",
                    service=CONFIGD, effect=_ACTS, ours=True)
# fmt: on
