"""Repairs the updater's state after a power cut, a killed run, or a recovery script's action.

The recovery scripts are in deploy/recovery. `robot-guard` starts a daemon from a fallback release
if the live one cannot run it, and `robot-rescue` makes a fallback release live. The fallbacks are
`last-good` (the last to pass its health check) and `golden` (the release of last resort).
A release is on trial from when it is made live until it passes that check. The trial is recorded
in a file, so that it can be resumed after an interruption. If that file is lost, the links still
show the trial, because `current` and `last-good` differ until it ends.
"""

from collections.abc import Callable

from protocols.release import CURRENT, DAEMON, GOLDEN, LAST_GOOD, Trial, is_older, is_version
from protocols.update import AlreadyCurrent, Outcome
from updater import activation, health_gate, release_start, unit_file_reader
from updater.component import InstalledComponent
from updater.faults import TrialFault
from updater.robotd_client import RobotSocket
from updater.run_log import RunLog, best_effort

MAX_BOOTS = 2
"""If a trial is interrupted more often than this, its release is assumed to be the cause."""

Repair = Callable[[RunLog], Outcome | None]


def plan(component: InstalledComponent, *, fell_back: bool) -> tuple[Trial | None, Repair] | None:
    """Return None if nothing needs repair, or else the trial to resume (or None) and the repair.

    `fell_back` means that robot-guard had to start this updaterd from a fallback release.
    """
    store = component.store
    note = component.state.rescue_note()
    if note is not None and note.get("component", DAEMON) == component.name:
        return None, lambda run: _record_rescue(run, note)
    live = store.linked(CURRENT)
    running = store.running(component.layout).get("updaterd")
    if live and fell_back and running not in (None, live):
        reason = f"its updaterd does not start, so the guard started that of {running}"
        # A new release's health check is run by the previous release's updaterd, so a release
        # whose own updaterd is broken can pass and become last-good. robot-guard then starts
        # golden's updaterd. Golden may be very old, so in that case prefer to roll back to the
        # newest good release before the live one.
        recent = component.good_before(live) if store.linked(LAST_GOOD) == live else None
        failed = Trial(version=live, previous=recent or running)
        return None, lambda run: activation.roll_back(run, failed, TrialFault(reason))
    if trial := component.state.trial():
        return trial, lambda run: _resume_trial(run, trial)
    if live and not store.current and store.installed():
        missing = Trial(version=live, previous=None)
        fault = TrialFault("its folder is gone")
        return None, lambda run: activation.roll_back(run, missing, fault)
    if lost := _lost_trial(component):
        return lost, lambda run: _resume_trial(run, lost)
    return None


def _lost_trial(component: InstalledComponent) -> Trial | None:
    """The trial of a live release that has not passed the health gate, though none is on file."""
    live = component.store.current
    proven = component.store.target(LAST_GOOD) or component.good_before(live)
    if live is None or proven in (None, live):
        return None
    return Trial(version=live, previous=proven, going_back=is_older(live, than=proven) or None)


def unrecorded_change(component: InstalledComponent) -> tuple[str, str] | None:
    """The release that the history says is live, and the good one that is live, if they differ."""
    recorded = component.history.live_release(component.name)
    live = component.store.current
    is_good = live == component.store.target(LAST_GOOD)
    if recorded and live and recorded != live and is_good:
        return recorded, live
    return None


def _record_rescue(run: RunLog, note: dict[str, str]) -> None:
    store = run.component.store
    failed = note.get("from", "")
    reason = f"rescued by the boot check: {note.get('reason') or 'it gave no reason'}"
    run.add_to_history("rolled_back", store.current, failed if is_version(failed) else None, reason)
    if store.current:
        store.set_link(LAST_GOOD, store.current)
    run.component.state.set_trial(None)
    run.component.state.delete_rescue_note()


def _resume_trial(run: RunLog, trial: Trial) -> Outcome | None:
    if trial.failure:
        parts = frozenset(trial.failed_parts or ())
        fault = TrialFault(trial.failure, parts, bool(trial.blameless))
        return activation.roll_back(run, trial, fault)
    if run.component.store.linked(CURRENT) != trial.version:
        run.add_to_history("aborted", trial.previous, trial.version, "cut short, and not left live")
        run.component.state.set_trial(None)
        return None
    if trial.boots >= MAX_BOOTS:
        reason = f"its trial was cut short {trial.boots + 1} times"
        fault = TrialFault(reason, blameless=bool(trial.going_back))
        return activation.roll_back(run, trial, fault)
    trial = trial.model_copy(update={"boots": trial.boots + 1})
    with best_effort("count this start"):
        run.component.state.set_trial(trial)
    return activation.run_trial(run, trial)


def repair_links(component: InstalledComponent, robotd: RobotSocket) -> None:
    """Point the `golden` symlink at the release that the `golden` setting names, if any.

    If the `last-good` or `golden` symlink is missing, and the live release is healthy and not on
    trial, mark the live release as good, which writes both symlinks.
    """
    store = component.store
    with best_effort("write last-good and golden"):
        if golden := component.golden():
            store.set_link(GOLDEN, golden)
        unproven = not (store.target(LAST_GOOD) and golden) and not component.state.trial()
        if unproven and store.current and health_gate.is_working(component, robotd):
            activation.mark_good(component, store.current)


def stale_units(component: InstalledComponent) -> set[str]:
    """The systemd units whose process runs from a release other than the live one."""
    current = component.store.current
    if current is None or component.config.on_apply.action != "restart":
        return set()
    running = component.store.running(component.layout)
    return {
        unit_file_reader.unit_name(name) for name, version in running.items() if version != current
    }


def restart_stale(run: RunLog, version: str, skip: set[str]) -> AlreadyCurrent:
    stale = stale_units(run.component)
    for unit in sorted(stale - skip):
        release_start.restart_unit(run, unit)
    return AlreadyCurrent(version=version, stale=tuple(sorted(stale)) or None)
