"""Making a release live: swap, restart, judge, and then keep it or put the old one back.

The trial is on disk from before the swap until the verdict is in the history, so a run that is
cut short anywhere in between can be taken up again.
"""

from protocols.errors import Code, RpcError
from protocols.release import CURRENT, GOLDEN, LAST_GOOD, Trial
from protocols.update import Applied, Phase, RolledBack, Stuck
from updater import health_gate, release_checks, unit_files
from updater.component import InstalledComponent
from updater.environment import UnitError
from updater.run_log import RunLog, if_possible

Verdict = Applied | RolledBack | Stuck


def switch(run: RunLog, version: str) -> Verdict:
    store, previous = run.ledger.store, run.ledger.store.current
    trial = Trial(version=version, previous=previous, run=run.number, requested_by=run.requested_by)
    try:
        if previous:
            store.prepare_link(CURRENT, previous)
        run.ledger.state.set_trial(run.ledger.name, trial)
        store.point(CURRENT, version)
    except OSError as error:
        if store.current == version:
            return revert(run, trial, f"the swap could not be flushed: {error.strerror}")
        run.ledger.state.set_trial(run.ledger.name, None)
        raise
    return judge(run, trial)


def judge(run: RunLog, trial: Trial) -> Verdict:
    tree = run.ledger.store.path(trial.version)
    failure = (
        release_checks.run_hook(run, "postinstall", tree, trial.previous, trial.version)
        or _restart(run, trial.version)
        or health_gate.await_health(run)
    )
    if failure:
        return revert(run, trial, failure)
    run.enter(Phase.COMMITTING)
    with if_possible("record the update, which the next start will do"):
        mark_good(run.ledger, trial.version)
        run.conclude("success", trial.previous, trial.version)
        _close(run.ledger, trial.previous)
    return Applied(from_=trial.previous, to=trial.version)


def revert(run: RunLog, trial: Trial, reason: str) -> RolledBack | Stuck:
    """Needs no free space until the old release is live again."""
    ledger, store = run.ledger, run.ledger.store
    run.enter(Phase.ROLLING_BACK, reason)
    with if_possible("note the rollback"):
        ledger.state.set_trial(ledger.name, trial.model_copy(update={"failure": reason}))
    ways_back = (trial.previous, store.target(LAST_GOOD), ledger.golden())
    back = next((v for v in ways_back if v != trial.version and v in store.installed()), None)
    trouble = None
    if back:
        try:
            store.point(CURRENT, back)
        except OSError as error:
            if store.current != back:
                message = f"{reason}; and {back} could not be put back: {error}"
                raise RpcError(Code.ROLLBACK_FAILED, message) from None
        hook_failure = release_checks.run_hook(
            run, "postinstall", store.path(back), trial.version, back
        )
        trouble = _restart(run, back) or hook_failure
    if trouble:
        reason = f"{reason}; {back} is back, but {trouble}"
    with if_possible("record the rollback, which the next start will do"):
        told = reason if back else f"{reason}; there is no release to go back to"
        run.conclude("rolled_back", back, trial.version, told)
        if back and store.linked(LAST_GOOD) == trial.version:
            store.point(LAST_GOOD, back)
        _close(ledger, trial.version)
    if trouble:
        raise RpcError(Code.ROLLBACK_FAILED, reason)
    if back is None:
        return Stuck(version=trial.version, reason=reason)
    return RolledBack(attempted=trial.version, reverted_to=back, reason=reason)


def mark_good(ledger: InstalledComponent, version: str) -> None:
    ledger.store.point(LAST_GOOD, version)
    ledger.store.point(GOLDEN, ledger.golden() or version)


def _close(ledger: InstalledComponent, left: str | None) -> None:
    """End the trial and prune. A release that failed never takes a good one's place."""
    ledger.state.set_trial(ledger.name, None)
    store, bad = ledger.store, ledger.history.known_bad(ledger.name)
    others = dict.fromkeys(v for v in (left, *store.installed()) if v and v != store.current)
    good = [version for version in others if version not in bad]
    just_failed = left if left in bad else None  # Kept for whoever wants to look into it.
    store.prune({*ledger.in_use(), *good[: ledger.config.keep_previous], just_failed})
    store.clear_spare_links()


def restart_unit(run: RunLog, unit: str, signal: str | None = None) -> str | None:
    services, action = run.around.services, "reload" if signal else "restart"
    try:
        exists = services.signal(unit, signal) if signal else services.restart(unit)
    except UnitError as error:
        run.event("unit", unit=unit, action=action, detail=str(error))
        return f"{unit} did not {action}: {error}"
    run.event("unit", unit=unit, action=action, detail=None if exists else "no such unit: skipped")
    return None


def _restart(run: RunLog, version: str) -> str | None:
    on_apply = run.ledger.config.on_apply
    if on_apply.action == "none":
        return None
    if not run.reverting:
        run.enter(Phase.APPLYING)
    if on_apply.action == "reload" and on_apply.unit:
        return restart_unit(run, unit_files.unit_name(on_apply.unit), on_apply.signal)
    names = {
        *unit_files.services_in(run.ledger.store.path(version)),
        *map(unit_files.unit_name, on_apply.units),
    }
    failures = []
    for unit in sorted(names.difference(unit_files.RESTARTED_LAST)):
        run.advance(0, None)
        if failure := restart_unit(run, unit):
            failures.append(failure)
            if not run.reverting:  # On the way back, every unit that can be saved is.
                break
    return "; ".join(failures) or None
