"""The file operations that sets of policies and single policies share."""

import contextlib
import errno
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from ducklib.files import read_capped
from ducklib.policy_folder import active_set
from protocols.errors import Code, RpcError
from protocols.policy_manifest import MAX_POLICY_BYTES
from protocols.policy_slots import named_files
from protocols.robot_settings import PolicySettings
from protocols.services import Layout
from updater.disk_space import is_full_error
from updater.file_operations import Disk
from updater.policies.hub import HubFile

MIN_FREE_BYTES = 32 * 1024 * 1024
"""A download must leave this much, so that settings can still be saved."""
STAGING = ".staging"


@contextlib.contextmanager
def staging_folder(parent: Path, size_bytes: int, disk: Disk) -> Iterator[Path]:
    """An empty folder with room for a download. It is removed unless it has been renamed."""
    staging = parent / STAGING
    disk.ensure_folder(parent)
    disk.remove(staging)
    if shutil.disk_usage(parent).free < size_bytes + MIN_FREE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(parent))
    disk.make_folder(staging)
    try:
        yield staging
    finally:
        disk.remove(staging)


def delete_folder(folder: Path, staging: Path, disk: Disk) -> None:
    """Rename the folder first, so that a half-deleted one never looks whole."""
    disk.remove(staging)
    disk.rename(folder, staging)
    disk.flush(folder.parent)
    disk.remove(staging)


def numbered_paths(path: Path) -> Iterator[Path]:
    """`main`, `main+1`, `main+2` and so on. No revision has a plus sign in its own name."""
    yield path
    yield from (path.with_name(f"{path.name}+{number}") for number in itertools.count(1))


def has_files(folder: Path, files: Iterable[HubFile]) -> bool:
    try:
        return all(f.matches(read_capped(folder / f.path, MAX_POLICY_BYTES)) for f in files)
    except OSError:
        return False


def folders_in_use(settings: PolicySettings, layout: Layout) -> set[Path]:
    """The real paths of the folders from which these settings take files."""
    folder = active_set(settings, layout)
    files = (folder / file for file in named_files(settings).values() if "\0" not in file)
    return {real_path(folder), *(real_path(file).parent for file in files)}


def real_path(path: Path) -> Path:
    """Unlike `Path.resolve`, this never raises for a loop of links."""
    return Path(os.path.realpath(path))


def disk_error(error: OSError) -> RpcError:
    if is_full_error(error):
        return RpcError(Code.PREFLIGHT_FAILED, "the disk is too full for this: free some space")
    return RpcError(Code.PREFLIGHT_FAILED, f"the disk refused: {error}")
