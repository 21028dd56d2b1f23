"""Names new recordings, and deletes old ones to make room. The files are the only state.

An automatic recording that soon follows another with the same reason is a "repeat". Repeats are
rate-limited, counted separately and deleted first, to keep the recording of how a series began.
"""

import shutil
import time
from collections import Counter
from pathlib import Path

from ducklib.files import replace_file
from protocols.recording import Reason, RecordingFile, parse_name

KEPT_PER_REASON = 8
KEPT_REPEATS = 3
REPEAT_WITHIN_S = 30 * 60
RATE_WINDOW_S = 10 * 60
"""At most KEPT_REPEATS repeats with the same reason are written in this time."""
MIN_FREE_BYTES = 64 * 2**20


class RecordingStoreError(Exception):
    pass


def list_recordings(folder: Path) -> list[RecordingFile]:
    """The recordings in a folder, oldest first."""
    found = filter(None, map(parse_name, folder.iterdir()))
    return sorted(found, key=lambda each: each.number)


def new_path(folder: Path, reason: Reason, now_unix: float) -> Path:
    """Raises RecordingStoreError if no recording should be written."""
    folder.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(folder).free < MIN_FREE_BYTES:
        raise RecordingStoreError(f"under {MIN_FREE_BYTES >> 20} MB is free in {folder}")
    existing = list_recordings(folder)
    # The board has no battery-backed clock, so the time can jump backwards too.
    ages_s = {
        each: abs(now_unix - each.path.stat().st_mtime)
        for each in existing
        if each.reason is reason and reason is not Reason.REQUEST
    }
    recent_repeats = [each for each in ages_s if each.repeat and ages_s[each] < RATE_WINDOW_S]
    if len(recent_repeats) >= KEPT_REPEATS:
        raise RecordingStoreError(f"there are several of this {reason} already, in {folder}")
    again = "-again" if any(age_s < REPEAT_WITHIN_S for age_s in ages_s.values()) else ""
    number = existing[-1].number + 1 if existing else 1
    when = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now_unix))
    return folder / f"{number:04}-{when}-{reason}{again}.mcap"


def write_and_prune(path: Path, data: bytes, max_folder_bytes: int) -> None:
    try:
        replace_file(path, data)
    finally:
        for partial_file in path.parent.glob(".*.new"):  # Left by a failed write or a power cut.
            partial_file.unlink()
    kept = []
    counts = Counter[tuple[Reason, bool]]()
    for each in reversed(list_recordings(path.parent)):
        counts[each.reason, each.repeat] += 1
        if counts[each.reason, each.repeat] > (KEPT_REPEATS if each.repeat else KEPT_PER_REASON):
            each.path.unlink()
        else:
            kept.append(each)
    total_bytes = sum(each.path.stat().st_size for each in kept)
    # To fit the size limit, delete repeats first and then the oldest, but never the newest.
    for each in sorted(kept[1:], key=lambda each: (not each.repeat, each.number)):
        if total_bytes > max_folder_bytes:
            total_bytes -= each.path.stat().st_size
            each.path.unlink()
