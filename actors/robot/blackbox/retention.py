"""The folder of recordings: what a new one is called, and which must go to make room.

An incident that keeps happening makes repeats, which are rationed and push out only each other.
So the first of a series, which shows how it began, stays. The folder itself is all the state.
"""

import shutil
import time
from pathlib import Path

from ducklib.files import replace_file
from protocols.recording import Filed, Reason, parse_name

KEPT = 8
"""For each reason."""
KEPT_REPEATS = 3
SERIES_S = 30 * 60
RATION_S = 10 * 60
"""No more than KEPT_REPEATS repeats are written in this time."""
MIN_FREE_BYTES = 64 * 2**20


class RecordingStoreError(Exception):
    pass


def filed(folder: Path) -> list[Filed]:
    """The recordings in a folder, oldest first."""
    found = filter(None, map(parse_name, folder.iterdir()))
    return sorted(found, key=lambda each: each.number)


class RecordingStore:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes

    def place_for(self, reason: Reason, now_unix: float) -> Path:
        """Raises ShelfError if nothing should be written."""
        self._folder.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(self._folder).free < MIN_FREE_BYTES:
            raise RecordingStoreError(f"under {MIN_FREE_BYTES >> 20} MB is free in {self._folder}")
        everything = filed(self._folder)
        # The clock can jump either way, as the board has no battery for it.
        ages = {
            each: abs(now_unix - each.path.stat().st_mtime)
            for each in everything
            if each.reason is reason is not Reason.REQUEST
        }
        if sum(each.repeat and age < RATION_S for each, age in ages.items()) >= KEPT_REPEATS:
            raise RecordingStoreError(
                f"there are several of this {reason} already, in {self._folder}"
            )
        again = "-again" if any(age < SERIES_S for age in ages.values()) else ""
        number = everything[-1].number + 1 if everything else 1
        when = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now_unix))
        return self._folder / f"{number:04}-{when}-{reason}{again}.mcap"

    def put(self, path: Path, data: bytes) -> None:
        try:
            replace_file(path, data)
        finally:
            for scratch in self._folder.glob(".*.new"):  # Ours, or one that a power cut left.
                scratch.unlink()
        for each in self._surplus():
            each.path.unlink()

    def _surplus(self) -> list[Filed]:
        surplus: list[Filed] = []
        kept: list[Filed] = []
        for each in reversed(filed(self._folder)):
            alike = sum((k.reason, k.repeat) == (each.reason, each.repeat) for k in kept)
            (kept if alike < (KEPT_REPEATS if each.repeat else KEPT) else surplus).append(each)
        size = sum(each.path.stat().st_size for each in kept)
        for each in sorted(kept[1:], key=lambda each: (not each.repeat, each.number)):
            if size > self._max_bytes:
                size -= each.path.stat().st_size
                surplus.append(each)
        return surplus
