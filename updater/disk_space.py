"""Keeps a little disk space in reserve, so that a rollback works on a full disk.

The reserve is several files, because a filesystem can run out of inodes as well as of blocks.
`robot-rescue` deletes it too.
"""

import contextlib
import errno
import logging
import os
import shutil
from pathlib import Path

from updater.component import InstalledComponent

RESERVE_FOLDER = ".reserve"
RESERVE_FILES = 16
RESERVE_FILE_BYTES = 32 * 1024
_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT)

log = logging.getLogger(__name__)


def is_full_error(error: OSError) -> bool:
    return error.errno in _FULL_ERRORS


def is_nearly_full(folder: Path) -> bool:
    """Whether no more is free than a released reserve would give."""
    usage = os.statvfs(folder)
    few_inodes = usage.f_files > 0 and usage.f_favail <= RESERVE_FILES + 1
    return few_inodes or usage.f_bavail * usage.f_frsize <= 2 * RESERVE_FILES * RESERVE_FILE_BYTES


def fill_reserve(component: InstalledComponent) -> None:
    """Reserve what there is room for, on the releases' filesystem and on the state files'."""
    with contextlib.suppress(OSError):
        folders = (component.store.folder, component.state.folder)
        for folder in {each.stat().st_dev: each for each in folders}.values():
            (folder / RESERVE_FOLDER).mkdir(exist_ok=True)
            for number in range(RESERVE_FILES):
                with (folder / RESERVE_FOLDER / str(number)).open("ab") as file:
                    os.posix_fallocate(file.fileno(), 0, RESERVE_FILE_BYTES)


def release_reserve(component: InstalledComponent) -> None:
    for folder in (component.store.folder, component.state.folder):
        shutil.rmtree(folder / RESERVE_FOLDER, ignore_errors=True)


def prepare_link(component: InstalledComponent, link: str, version: str) -> None:
    """Make a link ready to be renamed into place. On a full disk, delete old transcripts for it.

    That happens only if the disk filled before there was a reserve.
    """
    while True:
        try:
            component.store.prepare_link(link, version)
            return
        except OSError as error:
            if not (is_full_error(error) and component.history.delete_oldest_transcript()):
                raise
            log.warning("the disk is full: deleted the oldest transcript to make room")
