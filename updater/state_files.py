"""The engine's small files: trials, pins, checks, the rescue's note and the lock."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from protocols.errors import Code, RpcError
from protocols.models import Result
from protocols.parsing import DocumentError, parse_json
from protocols.release import CheckRecord, Checks, Pending, Pins, Trial
from updater.disk import Disk
from updater.release_store import read_if_whole


class UpdateState:
    def __init__(self, folder: Path, disk: Disk) -> None:
        self._folder, self._disk = folder, disk
        self._pending, self._pins = folder / "pending.json", folder / "pins.json"
        self._checks, self._rescued = folder / "checks.json", folder / "rescued"

    @contextlib.contextmanager
    def locked(self, *, wait: bool = False) -> Iterator[None]:
        self._disk.ensure_folder(self._folder)
        lock = os.open(self._folder / "update.lock", os.O_CREAT | os.O_RDWR, 0o600)
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                raise RpcError(Code.BUSY, "another update is running: wait for it") from None
            yield
        finally:
            os.close(lock)

    def trials(self) -> dict[str, Trial]:
        return (read_if_whole(Pending, self._pending) or Pending()).trials

    def set_trial(self, component: str, trial: Trial | None) -> None:
        trials = {name: each for name, each in self.trials().items() if name != component}
        if trial:
            trials[component] = trial
        if trials:
            self._save(self._pending, Pending(trials=trials))
        elif self._pending.exists():
            self._disk.remove(self._pending)
            self._disk.flush(self._folder)

    def pinned(self, component: str, configured: str | None) -> str | None:
        try:
            pins = parse_json(Pins, self._pins.read_bytes(), str(self._pins)).pins
        except FileNotFoundError:
            return configured
        except DocumentError as error:
            message = f'{error}: run "robotctl update pin" to write it afresh'
            raise RpcError(Code.PREFLIGHT_FAILED, message) from None
        return pins.get(component, configured)

    def set_pin(self, component: str, version: str | None, configured: str | None) -> None:
        pins = {**(read_if_whole(Pins, self._pins) or Pins()).pins, component: version}
        if version is None and configured is None:
            del pins[component]
        self._save(self._pins, Pins(pins=pins))

    def checks(self) -> dict[str, CheckRecord]:
        return (read_if_whole(Checks, self._checks) or Checks()).checks

    def note_check(self, component: str, at: int, error: str | None) -> None:
        checks = self.checks()
        before = checks[component].succeeded_at if component in checks else None
        record = CheckRecord(at=at, error=error, succeeded_at=before if error else at)
        self._save(self._checks, Checks(checks={**checks, component: record}))

    def rescue_note(self) -> dict[str, str] | None:
        try:
            lines = self._rescued.read_text("utf-8", "replace").splitlines()
        except FileNotFoundError:
            return None
        return {key: value for key, _, value in (line.partition("=") for line in lines)}

    def drop_rescue_note(self) -> None:
        self._disk.remove(self._rescued)
        self._disk.flush(self._folder)

    def _save(self, path: Path, record: Result) -> None:
        self._disk.replace(path, record.model_dump_json().encode() + b"\n")
