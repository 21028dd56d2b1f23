"""`flock.jsonl`: each message of a run, each TALK and each of the coordinator's decisions."""

import logging
import time
from pathlib import Path

from pydantic_core import to_json

from protocols.flock import Step
from protocols.flock_messages import FlockMessage

FORMAT_VERSION = 1
MAX_BYTES = 2 * 1024 * 1024
"""Then it becomes `flock.jsonl.1`, in place of the one before."""

log = logging.getLogger(__name__)


class Journal:
    """Lines wait in memory until `flush`. A full disk loses them, and stops no run."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "flock.jsonl"
        self._lines: list[bytes] = []
        self._failing = False

    def add(self, entry: FlockMessage | Step) -> None:
        line = {"format_version": FORMAT_VERSION, "at": round(time.time(), 3), "sim_t": entry.t}
        if isinstance(entry, Step):
            self._lines.append(to_json({**line, "kind": entry.kind, "text": entry.text}))
        else:
            self._lines.append(to_json({**line, "kind": "bus", "msg": entry}))

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        if not lines:
            return
        try:
            with self._path.open("ab") as file:
                file.write(b"\n".join([*lines, b""]))
                if file.tell() > MAX_BYTES:
                    self._path.replace(self._path.with_suffix(".jsonl.1"))
        except OSError as error:
            if not self._failing:
                log.warning("cannot write %s: %s", self._path, error.strerror)
            self._failing = True
        else:
            self._failing = False
