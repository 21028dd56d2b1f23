"""Writes `flock.jsonl`: a log of each run's messages and decisions, and of text chat (TALK)."""

import logging
import time
from pathlib import Path

from pydantic_core import to_json

from ducklib.fault_log import FaultLog
from protocols.flock import Step
from protocols.flock_messages import FlockMessage

FORMAT_VERSION = 1
MAX_BYTES = 2 * 1024 * 1024
"""Past this size the file is renamed to `flock.jsonl.1`, replacing any older file of that name."""


class Journal:
    """Lines are buffered until `flush`. If the write fails they are lost, and the run goes on."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "flock.jsonl"
        self._buffer = bytearray()
        self._write_fault = FaultLog(logging.getLogger(__name__))

    def add(self, entry: FlockMessage | Step) -> None:
        line = {"format_version": FORMAT_VERSION, "at": round(time.time(), 3), "sim_t": entry.t}
        if isinstance(entry, Step):
            self._buffer += to_json({**line, "kind": entry.kind, "text": entry.text}) + b"\n"
        else:
            self._buffer += to_json({**line, "kind": "bus", "msg": entry}) + b"\n"

    def flush(self) -> None:
        if not self._buffer:
            return
        try:
            with self._path.open("ab") as file:
                file.write(self._buffer)
                if file.tell() > MAX_BYTES:
                    self._path.replace(self._path.with_suffix(".jsonl.1"))
            self._write_fault.clear()
        except OSError as error:
            self._write_fault.set(f"cannot write {self._path}: {error.strerror}")
        self._buffer.clear()
