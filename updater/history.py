"""Stores the outcome of each run, and a transcript of the events of each recent run.

A run is one update, rollback or recovery.
"""

import contextlib
from pathlib import Path

from pydantic import ValidationError

from protocols.errors import Code, RpcError
from protocols.file_parsing import M
from protocols.release import is_older, is_version
from protocols.update import Entry, RunEvent, Transcript
from updater.file_operations import Disk, damaged_copy

FILE_NAME = "update-log.jsonl"
MAX_ENTRIES = 200
MAX_RUNS = 20


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:  # `is_damaged` reports a history that exists but cannot be read.
        return b""


def _parse_lines(model: type[M], data: bytes) -> list[M]:
    """Parse JSON lines, skipping any that a power cut has damaged."""
    parsed = []
    for line in data.splitlines():
        with contextlib.suppress(ValidationError):
            parsed.append(model.model_validate_json(line))
    return parsed


def _line(record: Entry | RunEvent) -> bytes:
    return record.model_dump_json().encode() + b"\n"


class History:
    def __init__(self, folder: Path, disk: Disk) -> None:
        self._disk = disk
        self._path = folder / FILE_NAME
        self._runs = folder / "runs"

    def entries(self, component: str | None = None) -> list[Entry]:
        """Newest first."""
        entries = reversed(_parse_lines(Entry, _read(self._path)))
        return [entry for entry in entries if component in (None, entry.component)]

    def add(self, entry: Entry) -> None:
        entries = self.entries()
        if any((e.run, e.outcome.kind) == (entry.run, entry.outcome.kind) for e in entries):
            return  # A resumed run may have written this entry before it was interrupted.
        if len(entries) < MAX_ENTRIES:
            self._append(self._path, entry)
            self._disk.flush(self._path)
            self._disk.flush(self._path.parent)
        else:
            kept = reversed([entry, *entries[: MAX_ENTRIES - 1]])
            self._disk.replace(self._path, b"".join(map(_line, kept)))

    def known_bad(self, component: str) -> set[str]:
        """The versions that were rolled back the last time that they were tried."""
        tried = [e for e in reversed(self.entries(component)) if e.outcome.kind != "aborted"]
        last = {entry.to: entry.outcome.kind for entry in tried if entry.to}
        return {version for version, kind in last.items() if kind == "rolled_back"}

    def was_undone(self, component: str, version: str) -> bool:
        """Whether a user went back from this version or past it, and has not returned to it."""
        for entry in self.entries(component):
            if entry.outcome.kind != "success":
                continue
            if entry.to == version:
                return False
            before = entry.from_ or ""
            after = entry.to or ""
            comparable = is_version(before) and is_version(after)
            if comparable and is_older(after, than=version) and not is_older(before, than=version):
                return True
        return False

    def was_aborted(self, component: str, version: str) -> bool:
        """Whether the last attempt to install this version ended with no verdict on it."""
        last = next((entry for entry in self.entries(component) if entry.to == version), None)
        return last is not None and last.outcome.kind == "aborted"

    def live_release(self, component: str) -> str | None:
        """The release that the last recorded change left live."""
        for entry in self.entries(component):
            if entry.outcome.kind != "aborted":
                return entry.to if entry.outcome.kind == "success" else entry.from_
        return None

    def is_damaged(self) -> bool:
        lines = _read(self._path).splitlines()
        return self._path.exists() and len(self.entries()) < max(1, len(lines))

    def repair(self) -> None:
        """Keep a damaged history for its owner to see, and go on with the entries that parse."""
        if not self.is_damaged():
            return
        if entries := self.entries():
            self._disk.remove(damaged_copy(self._path))
            self._disk.hard_link(damaged_copy(self._path), self._path)
            self._disk.replace(self._path, b"".join(map(_line, reversed(entries))))
        else:
            self._disk.set_aside(self._path)

    def runs(self) -> list[int]:
        names = (path.stem for path in self._runs.glob("*.jsonl"))
        return sorted(int(name) for name in names if name.isdecimal())

    def next_run(self) -> int:
        return max([*self.runs(), *(entry.run or 0 for entry in self.entries())], default=0) + 1

    def add_event(self, run: int, event: RunEvent) -> None:
        if self._runs.is_file():
            self._disk.set_aside(self._runs)
        self._disk.ensure_folder(self._runs)
        self._append(self._runs / f"{run}.jsonl", event)

    def close_transcript(self, run: int) -> None:
        self._disk.flush(self._runs / f"{run}.jsonl")
        for old in self.runs()[:-MAX_RUNS]:
            self._disk.remove(self._runs / f"{old}.jsonl")

    def delete_oldest_transcript(self) -> bool:
        """False if there is none."""
        if runs := self.runs():
            self._disk.remove(self._runs / f"{runs[0]}.jsonl")
        return self.runs() != runs

    def transcript(self, run: int | None) -> Transcript:
        runs = self.runs()
        if not runs:
            raise RpcError(Code.INVALID_PARAMS, "no update has run yet")
        run = runs[-1] if run is None else run
        if run not in runs:
            message = f"run {run} has no transcript: those of runs {runs[0]} to {runs[-1]} are kept"
            raise RpcError(Code.INVALID_PARAMS, message)
        events = _parse_lines(RunEvent, _read(self._runs / f"{run}.jsonl"))
        component = getattr(events[0], "component", "") if events else ""
        return Transcript(run=run, component=component, events=(*events,), available=(*runs,))

    def _append(self, path: Path, record: Entry | RunEvent) -> None:
        # End any partial line that a power cut has left, so that it cannot spoil this one.
        separator = b"" if _read(path)[-1:] in (b"", b"\n") else b"\n"
        self._disk.append(path, [separator + _line(record)])
