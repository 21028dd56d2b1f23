"""Checks the robot's computer: board, temperature, clock, disk space and installed software."""

import os
import shutil
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from actors.robot.blackbox.retention import MIN_FREE_BYTES, list_recordings
from ducklib.board_probe import fitted_board, wrong_board
from ducklib.robotd_toml import read_robotd_toml
from protocols import build_info, recording, update
from protocols.boards import BoardFile
from protocols.errors import RpcError
from protocols.file_parsing import DocumentError
from protocols.health import Health
from protocols.release import EARLIEST_CLOCK_S
from protocols.services import Layout
from robotctl.diagnosis.finding import Finding, fail, ok, unchecked, warn
from robotctl.diagnosis.snapshot import Snapshot

CLOCK_TOLERANCE_S = 3600
MIN_FREE_INODES = 100
UPDATE_SPACE_BYTES = 500 * 2**20

_RELOAD = 'correct it, then run "sudo systemctl restart updaterd"'


def examine(snapshot: Snapshot, layout: Layout) -> Iterator[Finding]:
    yield from _board(layout)
    yield from _processor(snapshot.health)
    yield _clock(layout, time.time())
    yield _disk(layout)
    yield from _software(snapshot)
    yield from _black_box(layout)


def _board(layout: Layout) -> Iterator[Finding]:
    try:
        declared = read_robotd_toml(BoardFile, layout).board.row
    except DocumentError:  # The checks of the settings report it.
        return
    if fault := wrong_board(layout, declared):
        yield fail(fault.part, fault.cause, fault.next_step)
    elif fitted_board(layout):
        yield ok("the board", f"is a {declared.name}, as its device tree says")
    else:
        yield ok("the board", f"is taken for a {declared.name}: no device tree confirms it")


def _processor(health: Health | RpcError) -> Iterator[Finding]:
    if isinstance(health, RpcError):
        yield unchecked("the processor", "robotd")
    elif (throttle := health.cpu_throttle) and throttle.level:
        says = f"is throttled by heat to {throttle.khz // 1000} MHz"
        yield warn("the processor", says, "clear its vents, and let it cool")
    elif health.cpu_temp_c is not None:
        yield ok("the processor", f"is at {health.cpu_temp_c:.0f} C")


def _clock(layout: Layout, now: float) -> Finding:
    part = "the clock"
    says = time.strftime("says %Y-%m-%d %H:%M UTC", time.gmtime(now))
    next_step = 'join a network, and see "timedatectl"'
    known_past_times = [
        EARLIEST_CLOCK_S,
        datetime.fromisoformat(build_info.BUILT_AT or "2025-01-01").timestamp(),
    ]
    if now + CLOCK_TOLERANCE_S < max(known_past_times):
        return fail(part, f"{says}, which is in the past", next_step)
    timesyncd = layout.resolve("/run/systemd/timesync")
    if os.path.isdir(timesyncd) and not os.path.lexists(timesyncd / "synchronized"):  # noqa: PTH112
        return warn(part, f"{says}, but has not been set from the network", next_step)
    return ok(part, says)


def _disk(layout: Layout) -> Finding:
    part = "the disk"
    folder = next(filter(os.path.exists, (layout.state, *layout.state.parents)), Path("/"))
    try:
        free_bytes = shutil.disk_usage(folder).free
        usage = os.statvfs(folder)
    except OSError as error:
        return fail(part, f"cannot be read: {error.strerror}", 'see "dmesg"')
    if usage.f_flag & os.ST_RDONLY:
        return fail(part, "is read-only", 'see "dmesg": a failing SD card does this')
    says = f"has {free_bytes >> 20} MB free"
    next_step = 'free some: "sudo journalctl --vacuum-size=20M" is a start'
    if usage.f_files and usage.f_favail < MIN_FREE_INODES:
        says = f"is full: it has room for {usage.f_favail} more files"
        return fail(part, says, 'find the many small files with "sudo du --inodes -x /"')
    if free_bytes < MIN_FREE_BYTES:
        return fail(part, f"is full: it {says}", next_step)
    if free_bytes < UPDATE_SPACE_BYTES:
        return warn(part, f"{says}, which may be too little for an update", next_step)
    return ok(part, says)


def _software(snapshot: Snapshot) -> Iterator[Finding]:
    if not isinstance(snapshot.info, RpcError):
        for warning in snapshot.info.warnings or ():
            says = f"need a look: {warning}"
            yield warn("the stored settings", says, 'run "robotctl system info"')
    part = "the software"
    if isinstance(snapshot.updates, RpcError):
        yield unchecked(part, "updaterd")
        return
    for status in snapshot.updates:
        version = f"is {status.component} {status.installed or 'with no release'}"
        yield from list(_update_problems(part, status)) or [ok(part, version)]


def _update_problems(part: str, status: update.Status) -> Iterator[Finding]:
    if status.settings_error:
        yield fail("updater.toml", f"is being ignored: {status.settings_error}", _RELOAD)
    if (last := status.last_attempt) and last.outcome.kind != "success":
        says = f"was not changed by the last update: {last.outcome.reason}"
        yield warn(part, says, 'run "robotctl update show"')
    if (check := status.last_check_attempt) and check.error:
        times = f", {check.failures} times in a row" if (check.failures or 0) > 1 else ""
        says = f"could not check for updates{times}: {check.error}"
        yield warn(part, says, 'see to the network, then run "robotctl update check"')
    if status.check_warning:
        says = f"may be out of date: {status.check_warning}"
        yield warn(part, says, 'run "robotctl update check"')
    for file in status.damaged_files or ():
        set_aside = file.path.endswith(".damaged")
        action = "delete the file" if set_aside else "restart updaterd, which sets the file aside"
        next_step = f'check "robotctl update status", then {action}'
        yield warn(file.path, f"is damaged: {file.consequence}", next_step)


def _black_box(layout: Layout) -> Iterator[Finding]:
    try:
        recordings = list_recordings(recording.folder(layout))
    except OSError:
        return
    if recordings:
        yield ok("the black box", f"last saved {recordings[-1].path}")
