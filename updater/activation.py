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
from updater import disk_space, faults, health_gate, release_start, unread_state
from updater.component import InstalledComponent
from updater.faults import Fault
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
            return roll_back(run, trial, Fault(reason, blameless=True))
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
    run.warnings[:] = unread_state.warnings_for(run.component, trial.previous, trial.version)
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


def roll_back(run: RunLog, trial: Trial, fault: Fault) -> Outcome:
    """Make an earlier release live again. This works on a full disk."""
    component = run.component
    store = component.store
    disk_space.release_reserve(component)
    run.enter(Phase.ROLLING_BACK, fault.reason)
    decision = {
        "failure": fault.reason,
        "failed_parts": tuple(sorted(fault.parts)),
        "blameless": fault.blameless,
    }
    with best_effort("save the decision to roll back"):
        component.state.set_trial(trial.model_copy(update=decision))
    choices = (trial.previous, store.target(LAST_GOOD), component.golden())
    fallback = next((v for v in choices if v != trial.version and v in store.installed()), None)
    if fallback is None:
        reason = f"{fault.reason}; there is no release to go back to"
        _record_failure(run, trial, None, reason, blamed=not fault.blameless)
        return Stuck(version=trial.version, reason=fault.reason)

    old_faults = _put_back(run, trial, fallback, fault)
    shared = {part for each in old_faults for part in each.parts}
    if faults.HEALTH in shared:  # That release cannot say what the hardware does.
        shared.update(filter(faults.is_degraded, fault.parts))
    excusable = shared if trial.going_back else shared - _NEEDED_TO_UPDATE
    if fault.is_within(excusable):
        run.note(f"{fallback} does no better, so {trial.version} is tried again")
        excused = tuple(sorted(excusable.union(trial.excused or ())))
        again = {"previous": fallback, "excused": excused, **dict.fromkeys(decision)}
        return switch_to(run, trial.model_copy(update=again))

    blamed = not (fault.blameless or fault.is_within(shared))
    reason = fault.reason if blamed else f"{fault.reason}; {trial.version} is not marked bad"
    expected = {faults.ANY_DEGRADED, *(trial.excused or ())}
    if unexpected := [each.reason for each in old_faults if not each.is_within(expected)]:
        reason = f"{reason}; {fallback} is back, but {'; '.join(unexpected)}"
    reason = "; ".join([reason, *unread_state.warnings_for(component, trial.version, fallback)])
    _record_failure(run, trial, fallback, reason, blamed=blamed)
    if unexpected:
        raise RpcError(Code.ROLLBACK_FAILED, reason)
    return RolledBack(attempted=trial.version, reverted_to=fallback, reason=reason)


def _put_back(run: RunLog, trial: Trial, fallback: str, fault: Fault) -> list[Fault]:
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
