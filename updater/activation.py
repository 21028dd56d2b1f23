"""Makes an installed release live, checks its health, and then keeps it or rolls it back.

The release's trial begins just before the `current` symlink is pointed at it, and ends once the
outcome is in the update history. The trial is saved on disk, so that updaterd can resume it after
an interruption.

A rollback goes to the previous release, else to `last-good` (the last to pass its health check),
else to `golden` (the release of last resort).

A release is blamed only for what it broke. If the release that is put back has the same fault, the
failed one is not marked bad, and is tried again with that fault excused.
"""

from protocols.errors import Code, RpcError
from protocols.release import CURRENT, GOLDEN, LAST_GOOD, Trial
from protocols.update import Applied, Outcome, Phase, RolledBack, Stuck
from updater import disk_space, downgrade_warnings, faults, health_gate, release_start
from updater.component import InstalledComponent
from updater.faults import TrialFault
from updater.run_log import RunLog, best_effort

_NEEDED_TO_UPDATE = {faults.HOOK, faults.HEALTH}
"""Without these a new release cannot be judged, so they are excused only when going back."""


def new_trial(run: RunLog, version: str, *, going_back: bool = False) -> Trial:
    """Describe a trial that is about to begin, with what is already wrong with the robot."""
    excused = health_gate.degraded_now(run)
    if excused is None:
        excused = frozenset({faults.ANY_DEGRADED} if going_back else ())
    return Trial(
        version=version,
        previous=run.component.store.current,
        run=run.number,
        requested_by=run.requested_by,
        excused=tuple(sorted(excused)) or None,
        going_back=going_back or None,
    )


def switch_to(run: RunLog, trial: Trial, *, staged: bool = False) -> Outcome:
    """`staged` means that the release is still in its staging folder."""
    component = run.component
    store = component.store
    run.enter(Phase.SWAPPING)
    try:
        disk_space.prepare_link(component, CURRENT, trial.version)
        if trial.previous:  # So that undoing the swap needs no free space.
            disk_space.prepare_link(component, CURRENT, trial.previous)
        _save_trial(component, trial, required=staged)
        if staged:
            store.install_staged(trial.version)
        store.set_link(CURRENT, trial.version)
    except OSError as error:
        if store.current == trial.version:
            reason = f"the swap could not be flushed: {error.strerror}"
            return roll_back(run, trial, TrialFault(reason, blameless=True))
        component.state.set_trial(None)
        raise
    return run_trial(run, trial)


def _save_trial(component: InstalledComponent, trial: Trial, *, required: bool) -> None:
    """A full disk need not stop a swap: recovery also retries a release that is not last-good."""
    try:
        component.state.set_trial(trial)
    except OSError as error:
        if required or not disk_space.is_full_error(error):
            raise
        component.state.set_trial(None)  # An earlier trial must not be resumed in its place.


def run_trial(run: RunLog, trial: Trial) -> Outcome:
    """Start the release that `current` now names, and keep it only if it is healthy."""
    excused = trial.excused or ()
    run.warnings[:] = downgrade_warnings.warnings_for(run.component, trial.previous, trial.version)
    gate_excused = set(excused) - {faults.HEALTH}  # So that a slow robotd still gets its time.
    for fault in release_start.start(run, trial.version, trial.previous, gate_excused):
        if fault.is_within(excused):
            run.warnings.append(f"{fault.reason} (as under {trial.previous})")
        elif trial.going_back and fault.blameless and faults.HOOK in fault.parts:
            run.warnings.append(fault.reason)
        else:
            return roll_back(run, trial, fault)
    run.enter(Phase.COMMITTING)
    with best_effort("record the update, which the next start will do"):
        mark_good(run.component, trial.version)
        with best_effort("write the history, which the next start will do"):
            run.add_to_history("success", trial.previous, trial.version, "; ".join(run.warnings))
        _end_trial(run.component, replaced=trial.previous)
    return Applied(from_=trial.previous, to=trial.version, warnings=tuple(run.warnings) or None)


def roll_back(run: RunLog, trial: Trial, fault: TrialFault) -> Outcome:
    """Make an earlier release live again. This works on a full disk."""
    component = run.component
    disk_space.release_reserve(component)
    run.enter(Phase.ROLLING_BACK, fault.reason)
    with best_effort("save the decision to roll back"):
        component.state.set_trial(_failed_with(trial, fault))
    fallback = _choose_fallback(component, trial)
    if fallback is None:
        reason = f"{fault.reason}; there is no release to go back to"
        _record_failure(run, trial, None, reason, blamed=not fault.blameless)
        return Stuck(version=trial.version, reason=fault.reason)

    fallback_faults = _put_back(run, trial, fallback, fault)
    already_broken = _parts_broken_under_fallback(fallback_faults, fault)
    excusable = already_broken if trial.going_back else already_broken - _NEEDED_TO_UPDATE
    if fault.is_within(excusable):
        run.note(f"{fallback} does no better, so {trial.version} is tried again")
        return switch_to(run, _second_trial(trial, fallback, excusable))

    blamed = not (fault.blameless or fault.is_within(already_broken))
    reasons = [fault.reason]
    if not blamed:
        reasons.append(f"{trial.version} is not marked bad")
    expected = {faults.ANY_DEGRADED, *(trial.excused or ())}
    unexpected = [each.reason for each in fallback_faults if not each.is_within(expected)]
    if unexpected:
        reasons.append(f"{fallback} is back, but {'; '.join(unexpected)}")
    reasons += downgrade_warnings.warnings_for(component, trial.version, fallback)
    reason = "; ".join(reasons)
    _record_failure(run, trial, fallback, reason, blamed=blamed)
    if unexpected:
        raise RpcError(Code.ROLLBACK_FAILED, reason)
    return RolledBack(attempted=trial.version, reverted_to=fallback, reason=reason)


def _failed_with(trial: Trial, fault: TrialFault) -> Trial:
    failure = {
        "failure": fault.reason,
        "failed_parts": tuple(sorted(fault.parts)),
        "blameless": fault.blameless,
    }
    return trial.model_copy(update=failure)


def _second_trial(trial: Trial, previous: str, also_excused: set[str]) -> Trial:
    no_failure = {"failure": None, "failed_parts": None, "blameless": None}
    excused = tuple(sorted(also_excused.union(trial.excused or ())))
    return trial.model_copy(update={**no_failure, "previous": previous, "excused": excused})


def _choose_fallback(component: InstalledComponent, trial: Trial) -> str | None:
    store = component.store
    choices = (trial.previous, store.target(LAST_GOOD), component.golden())
    return next((v for v in choices if v != trial.version and v in store.installed()), None)


def _parts_broken_under_fallback(fallback_faults: list[TrialFault], fault: TrialFault) -> set[str]:
    parts = {part for each in fallback_faults for part in each.parts}
    if faults.HEALTH in parts:  # An unhealthy release cannot show that the hardware works.
        parts.update(filter(faults.is_degraded, fault.parts))
    return parts


def _put_back(run: RunLog, trial: Trial, fallback: str, fault: TrialFault) -> list[TrialFault]:
    """Make `fallback` live, and return its faults. Its health matters only to compare with."""
    store = run.component.store
    try:
        disk_space.prepare_link(run.component, CURRENT, fallback)
        store.set_link(CURRENT, fallback)
    except OSError as error:
        if store.current != fallback:
            message = f"{fault.reason}; and {fallback} could not be put back: {error}"
            raise RpcError(Code.ROLLBACK_FAILED, message) from None
    gate = any(part == faults.HEALTH or faults.is_degraded(part) for part in fault.parts)
    return list(release_start.start(run, fallback, trial.version, trial.excused or (), gate=gate))


def _record_failure(
    run: RunLog, trial: Trial, fallback: str | None, reason: str, *, blamed: bool
) -> None:
    """Only a `rolled_back` entry marks a release as bad."""
    store = run.component.store
    with best_effort("record the rollback, which the next start will do"):
        run.add_to_history("rolled_back" if blamed else "aborted", fallback, trial.version, reason)
        if fallback and store.linked(LAST_GOOD) == trial.version:
            store.set_link(LAST_GOOD, fallback)
        _end_trial(run.component, failed=trial.version)


def mark_good(component: InstalledComponent, version: str) -> None:
    if component.store.linked(LAST_GOOD) != version:
        disk_space.prepare_link(component, LAST_GOOD, version)
    component.store.set_link(LAST_GOOD, version)
    component.store.set_link(GOLDEN, component.golden() or version)


def _end_trial(
    component: InstalledComponent, *, replaced: str | None = None, failed: str | None = None
) -> None:
    """Clear the trial and delete old releases, keeping `keep_previous` good ones.

    A release that has just failed is kept too, for debugging.
    """
    component.state.set_trial(None)
    store = component.store
    bad = component.history.known_bad(component.name)
    others = dict.fromkeys(v for v in (replaced, *store.installed()) if v and v != store.current)
    good = [version for version in others if version not in bad and version != failed]
    just_failed = replaced if replaced in bad else failed
    store.prune({*component.in_use(), *good[: component.config.keep_previous], just_failed})
