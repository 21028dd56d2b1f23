"""Makes an installed release live, checks its health, and then keeps it or rolls it back.

The release's trial begins just before the `current` symlink is pointed at it, and ends once the
outcome is in the update history. The trial is saved on disk, so that updaterd can resume it after
an interruption.

A rollback goes to the previous release, else to `last-good` (the last to pass its health check),
else to `golden` (the release of last resort).
"""

from protocols.errors import Code, RpcError
from protocols.release import CURRENT, GOLDEN, LAST_GOOD, Trial
from protocols.update import Applied, Outcome, Phase, RolledBack, Stuck
from updater import health_gate, unit_file_reader
from updater.component import InstalledComponent
from updater.injected_dependencies import UnitError
from updater.install_hooks import run_hook
from updater.run_log import RunLog, best_effort


def switch_to(run: RunLog, version: str) -> Outcome:
    store = run.component.store
    previous = store.current
    trial = Trial(version=version, previous=previous, run=run.number, requested_by=run.requested_by)
    try:
        if previous:
            store.prepare_link(CURRENT, previous)  # So that a rollback needs no free space.
        run.component.state.set_trial(trial)
        store.set_link(CURRENT, version)
    except OSError as error:
        if store.current == version:
            return roll_back(run, trial, f"the swap could not be flushed: {error.strerror}")
        run.component.state.set_trial(None)
        raise
    return run_trial(run, trial)


def run_trial(run: RunLog, trial: Trial) -> Outcome:
    """Start the release that `current` now names, and keep it only if it is healthy."""
    tree = run.component.store.path(trial.version)
    failure = (
        run_hook(run, "postinstall", tree, trial.previous, trial.version)
        or _restart_services(run, trial.version)
        or health_gate.wait_until_healthy(run)
    )
    if failure:
        return roll_back(run, trial, failure)
    run.enter(Phase.COMMITTING)
    with best_effort("record the update, which the next start will do"):
        mark_good(run.component, trial.version)
        run.add_to_history("success", trial.previous, trial.version)
        _end_trial(run.component, trial.previous)
    return Applied(from_=trial.previous, to=trial.version)


def roll_back(run: RunLog, trial: Trial, reason: str) -> RolledBack | Stuck:
    """Make an earlier release live again. This works on a full disk."""
    component = run.component
    store = component.store
    run.enter(Phase.ROLLING_BACK, reason)
    with best_effort("save the decision to roll back"):
        component.state.set_trial(trial.model_copy(update={"failure": reason}))
    choices = (trial.previous, store.target(LAST_GOOD), component.golden())
    fallback = next((v for v in choices if v != trial.version and v in store.installed()), None)
    failure = None
    if fallback:
        try:
            store.set_link(CURRENT, fallback)
        except OSError as error:
            if store.current != fallback:
                message = f"{reason}; and {fallback} could not be put back: {error}"
                raise RpcError(Code.ROLLBACK_FAILED, message) from None
        hook_failure = run_hook(run, "postinstall", store.path(fallback), trial.version, fallback)
        failure = _restart_services(run, fallback) or hook_failure
    if failure:
        reason = f"{reason}; {fallback} is back, but {failure}"
    with best_effort("record the rollback, which the next start will do"):
        full_reason = reason if fallback else f"{reason}; there is no release to go back to"
        run.add_to_history("rolled_back", fallback, trial.version, full_reason)
        if fallback and store.linked(LAST_GOOD) == trial.version:
            store.set_link(LAST_GOOD, fallback)
        _end_trial(component, trial.version)
    if failure:
        raise RpcError(Code.ROLLBACK_FAILED, reason)
    if fallback is None:
        return Stuck(version=trial.version, reason=reason)
    return RolledBack(attempted=trial.version, reverted_to=fallback, reason=reason)


def mark_good(component: InstalledComponent, version: str) -> None:
    component.store.set_link(LAST_GOOD, version)
    component.store.set_link(GOLDEN, component.golden() or version)


def _end_trial(component: InstalledComponent, replaced: str | None) -> None:
    """Clear the trial and delete old releases, keeping `keep_previous` good ones."""
    component.state.set_trial(None)
    store = component.store
    bad = component.history.known_bad(component.name)
    others = dict.fromkeys(v for v in (replaced, *store.installed()) if v and v != store.current)
    good = [version for version in others if version not in bad]
    just_failed = replaced if replaced in bad else None  # Kept for debugging.
    store.prune({*component.in_use(), *good[: component.config.keep_previous], just_failed})


def restart_unit(run: RunLog, unit: str, signal: str | None = None) -> str | None:
    """Restart a unit, or send it `signal` instead. Returns the reason if that fails."""
    services = run.env.services
    action = "reload" if signal else "restart"
    try:
        exists = services.signal(unit, signal) if signal else services.restart(unit)
    except UnitError as error:
        run.event("unit", unit=unit, action=action, detail=str(error))
        return f"{unit} did not {action}: {error}"
    run.event("unit", unit=unit, action=action, detail=None if exists else "no such unit: skipped")
    return None


def _restart_services(run: RunLog, version: str) -> str | None:
    on_apply = run.component.config.on_apply
    if on_apply.action == "none":
        return None
    if not run.rolling_back:
        run.enter(Phase.APPLYING)
    if on_apply.action == "reload" and on_apply.unit:
        return restart_unit(run, unit_file_reader.unit_name(on_apply.unit), on_apply.signal)
    units = unit_file_reader.services_in(run.component.store.path(version))
    units.update(map(unit_file_reader.unit_name, on_apply.units))
    failures = []
    for unit in sorted(units.difference(unit_file_reader.RESTARTED_LAST)):
        run.report_progress()
        if failure := restart_unit(run, unit):
            failures.append(failure)
            if not run.rolling_back:  # A rollback goes on, to restore as many units as it can.
                break
    return "; ".join(failures) or None
