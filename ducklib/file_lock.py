"""An exclusive lock between processes, compatible with the `flock` shell command."""

from contextlib import AbstractContextManager
from pathlib import Path


def file_lock(path: Path, timeout_s: float | None) -> AbstractContextManager[object]:
    """A context manager that waits for the lock, and raises TimeoutError after `timeout_s`."""
    from filelock import FileLock  # It takes 35 ms to import, and most processes never lock.

    timeout = -1 if timeout_s is None else timeout_s
    return FileLock(path, timeout, mode=0o600, fallback_to_soft=False, preserve_lock_file=True)
