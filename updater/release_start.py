"""Starts the release that `current` names: its hook, its services, and then the health gate."""

import errno
import os
from collections.abc import Collection, Iterator

from protocols.release import is_older
from protocols.update import Phase
from updater import disk_space, faults, health_gate, unit_file_reader
from updater.faults import TrialFault
from updater.injected_dependencies import UnitError, UnitSettingsError
from updater.install_hooks import run_hook
from updater.run_log import RunLog


def start(
    run: RunLog, version: str, old: str | None, excused: Collection[str], *, gate: bool = True
) -> Iterator[TrialFault]:
    """Yields each fault as it is found. The caller may stop there, or go on to the next step."""
    store = run.component.store
    if failure := run_hook(run, "postinstall", store.path(version), old, version):
        disk_full = os.strerror(errno.ENOSPC) in failure or disk_space.is_nearly_full(store.folder)
        reason = f"the disk is full, and {failure}" if disk_full else failure
        yield TrialFault(reason, frozenset({faults.HOOK}), blameless=disk_full)
    for unit, signal in _units_to_restart(run, version):
        run.report_progress()
        if error := restart_unit(run, unit, signal):
            reason = f"{unit} did not {'reload' if signal else 'restart'}: {error}"
            # A release must read its predecessors' settings, but cannot know its successors'.
            blameless = isinstance(error, UnitSettingsError) and is_older(version, than=old)
            part = faults.unit_part(unit)
            gate = gate and part != faults.HEALTH
            yield TrialFault(reason, frozenset({part}), blameless)
    if gate and (fault := health_gate.wait_until_healthy(run, excused)):
        yield fault


def restart_unit(run: RunLog, unit: str, signal: str | None = None) -> UnitError | None:
    """Restart a unit, or send it `signal` instead. Returns the error if that fails."""
    services = run.env.services
    action = "reload" if signal else "restart"
    try:
        with run.waiting():
            exists = services.signal(unit, signal) if signal else services.restart(unit)
    except UnitError as error:
        run.event("unit", unit=unit, action=action, detail=str(error))
        return error
    run.event("unit", unit=unit, action=action, detail=None if exists else "no such unit: skipped")
    return None


def _units_to_restart(run: RunLog, version: str) -> list[tuple[str, str | None]]:
    """Each unit, with the signal that it is sent in place of a restart, if any."""
    on_apply = run.component.config.on_apply
    if on_apply.action == "none":
        return []
    if not run.rolling_back:
        run.enter(Phase.APPLYING)
    if on_apply.action == "reload" and on_apply.unit:
        return [(unit_file_reader.unit_name(on_apply.unit), on_apply.signal)]
    units = unit_file_reader.services_in(run.component.store.path(version))
    units.update(map(unit_file_reader.unit_name, on_apply.units))
    return [(unit, None) for unit in sorted(units.difference(unit_file_reader.RESTARTED_LAST))]
