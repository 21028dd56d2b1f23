"""Builds a component's `update.status`, with what is wrong with its checks and its state files.

updaterd's long-lived actor imports this module, so it must not import large libraries.
"""

import time
from collections.abc import Iterator

from protocols.update import CheckAttempt, DamagedFile, Phase, Status
from updater import history, state_files
from updater.component import InstalledComponent
from updater.file_operations import damaged_copy

CLOCK_TOLERANCE_S = 3600
OVERDUE_INTERVALS = 3
MIN_OVERDUE_S = 86400

_CONSEQUENCES = {
    state_files.PENDING: "a release that it had on trial is checked again",
    state_files.PINS: "the pins are those of its spare copy, or none if there is no spare",
    state_files.CHECKS: "the time of the last good check was lost",
    state_files.RESCUE_NOTE: "the reason for a rescue was lost",
    state_files.LOCK: "it is made anew",
    history.FILE_NAME: "entries are missing, so a bad release may no longer be marked",
}


def status_of(component: InstalledComponent, phase: Phase, now: float) -> Status:
    """The status without the robot's health, which only robotd knows. `now` is a Unix time."""
    check = component.state.last_check()
    last_checked = check.succeeded_at if check else None
    attempt = None
    if check:
        attempt = CheckAttempt(at=check.at, error=check.error, failures=check.failures)
    return Status(
        component=component.name,
        installed=component.store.current,
        phase=phase,
        healthy=None,
        pinned=component.state.pinned(),
        last_attempt=next(iter(component.history.entries(component.name)), None),
        last_checked=last_checked,
        last_check_attempt=attempt,
        check_warning=_check_warning(component, last_checked, now),
        damaged_files=tuple(_damaged_files(component)) or None,
    )


def _check_warning(component: InstalledComponent, checked_at: int | None, now: float) -> str | None:
    if checked_at is None:
        return None
    date = time.strftime("%Y-%m-%d", time.gmtime(checked_at))
    if checked_at > now + CLOCK_TOLERANCE_S:
        return f"the last good check is dated {date}, in the future: the clock was or is wrong"
    interval_s = component.settings.check_interval
    scheduled = interval_s > 0 and component.config.source is not None
    if scheduled and now - checked_at > max(OVERDUE_INTERVALS * interval_s, MIN_OVERDUE_S):
        return f"no check has succeeded since {date}"
    return None


def _damaged_files(component: InstalledComponent) -> Iterator[DamagedFile]:
    for name, consequence in _CONSEQUENCES.items():
        path = component.state.folder / name
        if name == history.FILE_NAME:
            is_damaged = component.history.is_damaged()
        else:
            is_damaged = component.state.is_damaged(name)
        if is_damaged:
            yield DamagedFile(path=str(path), consequence=consequence)
        elif damaged_copy(path).exists():
            yield DamagedFile(path=str(damaged_copy(path)), consequence=consequence)
