"""Putting things straight after a boot, a killed run, the guard's fallback or the shell rescue."""

from collections.abc import Callable

from protocols.release import CURRENT, DAEMON, GOLDEN, LAST_GOOD, Trial, is_version
from protocols.update import AlreadyCurrent, Outcome
from updater import activation, health_gate, unit_files
from updater.component import InstalledComponent
from updater.environment import RobotdQueries
from updater.run_log import RunLog, if_possible

MAX_BOOTS = 2
"""A trial that is cut short more often than this is taken to be the cause."""

Work = Callable[[RunLog], Outcome | None]


def plan(ledger: InstalledComponent, *, fell_back: bool) -> tuple[Trial | None, Work] | None:
    """The run that is due, if any: the trial that it resumes, and its work."""
    store, armed = ledger.store, ledger.state.trials().get(ledger.name)
    note, live = ledger.state.rescue_note(), store.linked(CURRENT)
    if note is not None and note.get("component", DAEMON) == ledger.name:
        return None, lambda run: _log_rescue(run, note)
    own = store.running(ledger.layout).get("updaterd")
    if live and fell_back and own not in (None, live):
        reason = f"its updaterd does not start, so the guard started that of {own}"
        # A release becomes last-good before its updaterd starts, so the guard has only golden.
        nearer = ledger.good_before(live) if store.linked(LAST_GOOD) == live else None
        failed = Trial(version=live, previous=nearer or own)
        return None, lambda run: activation.revert(run, failed, reason)
    if armed:
        return armed, lambda run: _resume(run, armed)
    if live and not store.current and store.installed():
        gone = Trial(version=live, previous=None)
        return None, lambda run: activation.revert(run, gone, "its folder is gone")
    return None


def _log_rescue(run: RunLog, note: dict[str, str]) -> None:
    ledger, failed = run.ledger, note.get("from", "")
    reason = f"rescued by the boot check: {note.get('reason') or 'it gave no reason'}"
    run.conclude(
        "rolled_back", ledger.store.current, failed if is_version(failed) else None, reason
    )
    if ledger.store.current and ledger.store.linked(LAST_GOOD) == failed:
        ledger.store.point(LAST_GOOD, ledger.store.current)
    ledger.state.set_trial(ledger.name, None)
    ledger.state.drop_rescue_note()


def _resume(run: RunLog, armed: Trial) -> Outcome | None:
    ledger = run.ledger
    if armed.failure:
        return activation.revert(run, armed, armed.failure)
    if ledger.store.linked(CURRENT) != armed.version:
        run.conclude("aborted", armed.previous, armed.version, "cut short, and not left live")
        ledger.state.set_trial(ledger.name, None)
        return None
    if armed.boots >= MAX_BOOTS:
        return activation.revert(run, armed, f"its trial was cut short {armed.boots + 1} times")
    armed = armed.model_copy(update={"boots": armed.boots + 1})
    with if_possible("count this start"):
        ledger.state.set_trial(ledger.name, armed)
    return activation.judge(run, armed)


def settle_links(ledger: InstalledComponent, robotd: RobotdQueries) -> None:
    """Follow the settings' golden, and vouch for a healthy release that an installer put there."""
    store = ledger.store
    with if_possible("write last-good and golden"):
        if golden := ledger.golden():
            store.point(GOLDEN, golden)
        unproven = (
            not (store.target(LAST_GOOD) and golden) and ledger.name not in ledger.state.trials()
        )
        if unproven and store.current and health_gate.probe(ledger, robotd)[0]:
            activation.mark_good(ledger, store.current)


def stale_units(ledger: InstalledComponent) -> list[str]:
    """The units whose process runs from another release than the live one."""
    current, running = ledger.store.current, ledger.store.running(ledger.layout)
    if current is None or ledger.config.on_apply.action != "restart":
        return []
    return sorted(
        unit_files.unit_name(name) for name, version in running.items() if version != current
    )


def restart_stale(run: RunLog, version: str, spared: tuple[str, ...]) -> AlreadyCurrent:
    stale = stale_units(run.ledger)
    for unit in stale:
        if unit not in spared:
            activation.restart_unit(run, unit)
    return AlreadyCurrent(version=version, stale=tuple(stale) or None)
