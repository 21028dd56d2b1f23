"""`update.*`: checking for, installing and rolling back releases. Times are Unix seconds.

A component is a piece of software with its own releases, such as `daemon`. A run is one attempt to
change its release. The golden release is a known-good one that is kept as a last resort.
"""

from enum import StrEnum
from typing import Annotated, Any, Literal, cast

from pydantic import ConfigDict, Field

from protocols.base_models import Empty, Maybe, NoParams, Params, Result, matching
from protocols.method import Effect, Event, Lane, Method
from protocols.release import Version
from protocols.services import UPDATERD
from protocols.via_and_priority import Via

ComponentName = Annotated[str, Field(max_length=64)]

PROGRESS_TIMEOUT_S = 660.0
"""Longer than the longest gap between progress events: an install script's 600 s timeout."""


class Phase(StrEnum):
    IDLE = "idle"
    PREFLIGHT = "preflight"
    CHECKING = "checking"
    DOWNLOADING = "downloading"
    VERIFYING = "verifying"
    EXTRACTING = "extracting"
    RUNNING_PRE_HOOK = "running_pre_hook"
    SWAPPING = "swapping"
    RUNNING_POST_HOOK = "running_post_hook"
    APPLYING = "applying"
    HEALTH_GATE = "health_gate"
    COMMITTING = "committing"
    ROLLING_BACK = "rolling_back"


class Exact(Params):
    exact: Version


class StagingExact(Params):
    staging_exact: Version


class Ref(Params):
    ref: Annotated[str, matching(r"^[\w+-]+([./][\w+-]+)*$", "a branch's name", max_length=128)]


Target = Literal["latest", "staging"] | Exact | StagingExact | Ref


class Component(Params):
    component: ComponentName


def target_of(version: str | None, *, staging: bool) -> Target:
    if version is None:
        return "staging" if staging else "latest"
    return StagingExact(staging_exact=version) if staging else Exact(exact=version)


class ApplyOptions(Params):
    dry_run: bool = False
    interrupt_sessions: bool = False
    from_dir: Maybe[
        Annotated[str, matching(r"^/[^\x00]*$", "an absolute path", max_length=4096)]
    ] = None
    """A folder on the robot to install from, instead of the source. The release must be signed."""


class Apply(Component):
    target: Target
    options: ApplyOptions = ApplyOptions()


class Select(Component):
    version: Version


class Pin(Component):
    version: Version | None = None


class Log(Params):
    limit: Annotated[int, Field(ge=0)]


class Show(Params):
    run: Annotated[int, Field(ge=0, lt=2**64)] | None = None


class UpToDate(Result):
    state: Literal["up_to_date"] = "up_to_date"
    installed: str


class Available(Result):
    state: Literal["available"] = "available"
    installed: str | None
    candidate: str
    mandatory: bool
    changelog: str | None


class Incompatible(Result):
    state: Literal["incompatible"] = "incompatible"
    candidate: str
    reason: str


Verdict = UpToDate | Available | Incompatible


class Applied(Result):
    outcome: Literal["applied"] = "applied"
    from_: Annotated[str | None, Field(alias="from")]
    to: str
    warnings: Maybe[tuple[str, ...]] = None
    """Problems that did not cause a rollback. Not in the original Microduck API."""


class AlreadyCurrent(Result):
    outcome: Literal["already_current"] = "already_current"
    version: str
    stale: Maybe[tuple[str, ...]] = None
    """The systemd units that were running another release. Each is restarted, now or shortly."""


class DryRunPassed(Result):
    outcome: Literal["dry_run_passed"] = "dry_run_passed"
    candidate: str


class RolledBack(Result):
    outcome: Literal["rolled_back"] = "rolled_back"
    attempted: str
    reverted_to: str | None
    reason: str


class Stuck(Result):
    """The release failed, and there is no other to go back to."""

    outcome: Literal["stuck"] = "stuck"
    version: str
    reason: str


Outcome = Applied | AlreadyCurrent | DryRunPassed | RolledBack | Stuck


def describe(outcome: Outcome) -> str:
    match outcome:
        case Applied():
            after = f", after {outcome.from_}" if outcome.from_ else ""
            but = f", but {'; '.join(outcome.warnings)}" if outcome.warnings else ""
            return f"{outcome.to} is live{after}{but}"
        case AlreadyCurrent(stale=stale):
            restarted = f"; restarting {', '.join(stale)}" if stale else ""
            return f"{outcome.version} is already live{restarted}"
        case DryRunPassed():
            return f"{outcome.candidate} passed the dry run; nothing was changed"
        case RolledBack():
            live = outcome.reverted_to or "nothing"
            return f"{outcome.attempted} was rolled back, and {live} is live: {outcome.reason}"
        case Stuck():
            return f"{outcome.version} failed, with no release to go back to: {outcome.reason}"


class Ending(Result):
    kind: Literal["success", "rolled_back", "aborted"]
    reason: Maybe[str] = None


class Entry(Result):
    """An entry of the update history. In a `rolled_back` one, `to` is the release that failed."""

    at: int
    component: str
    from_: Annotated[str | None, Field(alias="from")]
    to: str | None
    outcome: Ending
    run: Maybe[int] = None
    requested_by: Maybe[str] = None
    format_version: int = 1


class CheckAttempt(Result):
    at: int
    error: Maybe[str] = None
    failures: Maybe[int] = None
    """How many checks in a row have failed. Not in the original Microduck API."""


class DamagedFile(Result):
    """A state file that updaterd could not read, or the copy of one that it has set aside."""

    path: str
    consequence: str


class Status(Result):
    component: str
    installed: str | None
    phase: Phase
    healthy: bool | None
    """Null if robotd does not answer, or if this component's health probe does not use robotd."""
    degraded: Maybe[bool] = None
    reason: Maybe[str] = None
    pinned: str | None
    last_attempt: Entry | None
    last_checked: int | None
    """When a check for updates last succeeded."""
    last_check_attempt: Maybe[CheckAttempt] = None
    settings_error: Maybe[str] = None
    """Why `updater.toml` is being ignored. Not in the original Microduck API."""
    check_warning: Maybe[str] = None
    """A warning that `last_checked` is too old, or in the future. Not in the original API."""
    damaged_files: Maybe[tuple[DamagedFile, ...]] = None
    """Not in the original Microduck API."""


class Installed(Result):
    version: str
    active: bool
    golden: bool
    source_revision: str | None
    known_bad: Maybe[bool] = None
    """The release was rolled back when it was last tried. Not in the original Microduck API."""


class RunEvent(Result):
    """One step of a run. Its other members depend on `event`.

    `began` has component, target, installed, source and requested_by.
    `phase` has phase and detail.
    `manifest` has version, sha256, bytes, url, signed_by and source_revision.
    `hook` has hook, exit_code and output.
    `unit` has unit, action and detail.
    `health` has passed and detail.
    `note` has text.
    `ended` has outcome and summary.
    `truncated` has dropped.
    """

    model_config = ConfigDict(extra="allow")

    at: int
    event: str


class Transcript(Result):
    run: int
    component: str
    events: tuple[RunEvent, ...]
    available: tuple[int, ...]


class Progress(Result):
    component: str
    phase: Phase
    percent: int | None = None
    detail: str | None = None


# Method's result parameter is typed as a class, so mypy needs a cast for a union.
_VERDICT = cast(type[Verdict], Verdict)
_OUTCOME = cast(type[Outcome], Outcome)
_READ = Via.BLE | Via.NETWORK
_JOB: dict[str, Any] = {
    "service": UPDATERD,
    "effect": Effect.CHANGES,
    "lane": Lane.OPERATION,
    "timeout_s": 6 * 3600.0,
}

# fmt: off
PROGRESS = Event("update.progress", Progress, "How far a run has come.")
CHECK = Method("update.check", Component, _VERDICT, "Ask the source for its newest release.",
               service=UPDATERD, via=_READ, lane=Lane.SLOW, timeout_s=600.0)
APPLY = Method("update.apply", Apply, _OUTCOME,
               "Install a release, and roll it back if it is unhealthy. "
               "The caller gets `update.progress` events before the reply.",
               via=Via.BLE, **_JOB)
ROLLBACK = Method("update.rollback", Component, _OUTCOME,
                  "Go back to the highest older release that is not known to be bad.",
                  via=Via.BLE, **_JOB)
SELECT = Method("update.select", Select, _OUTCOME, "Switch to an installed release.",
                via=Via.BLE, **_JOB)
RESET_TO_GOLDEN = Method("update.resetToGolden", Component, _OUTCOME,
                         "Switch to the golden release.", via=Via.BLE, **_JOB)
PIN = Method("update.pin", Pin, Empty, "Refuse every other version; null unpins.",
             service=UPDATERD, effect=Effect.CHANGES, lane=Lane.SLOW, timeout_s=600.0)
STATUS = Method("update.status", NoParams, tuple[Status, ...],
                "Each component's release, phase and health. Answered during a run too.",
                service=UPDATERD, via=_READ)
LIST_INSTALLED = Method("update.listInstalled", Component, tuple[Installed, ...],
                        "The releases on disk, newest first.", service=UPDATERD, via=_READ)
LOG = Method("update.log", Log, tuple[Entry, ...], "The history, newest first.",
             service=UPDATERD, via=_READ)
SHOW = Method("update.show", Show, Transcript, "Every step of one run, by default the latest.",
              service=UPDATERD, via=_READ, params_optional=True)
SUBSCRIBE = Method("update.subscribe", NoParams, Empty,
                   "Stream `update.progress`, starting with each component's latest. No reply.",
                   service=UPDATERD, via=_READ, lane=Lane.STREAM, streams=PROGRESS, silent=True)
# fmt: on
