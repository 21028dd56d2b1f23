"""Reads and writes one component's entries in the updater's small state files."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ducklib.file_lock import file_lock
from ducklib.files import read_record
from protocols.base_models import Result
from protocols.errors import Code, RpcError
from protocols.file_parsing import DocumentError
from protocols.release import CheckRecord, Checks, Pending, Pins, Trial
from updater.file_operations import Disk, read_if_valid


@dataclass(frozen=True)
class StateFiles:
    folder: Path
    disk: Disk
    component: str
    configured_pin: str | None

    @contextlib.contextmanager
    def locked(self, *, wait: bool = False) -> Iterator[None]:
        """Hold the lock that every updaterd and the `robot-rescue` script share."""
        self.disk.ensure_folder(self.folder)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(file_lock(self.folder / "update.lock", None if wait else 0))
            except TimeoutError:
                raise RpcError(Code.BUSY, "another update is running: wait for it") from None
            yield

    def trial(self) -> Trial | None:
        return self._trials().get(self.component)

    def set_trial(self, trial: Trial | None) -> None:
        trials = {name: each for name, each in self._trials().items() if name != self.component}
        if trial:
            trials[self.component] = trial
        if trials:
            self._save("pending.json", Pending(trials=trials))
        else:
            self._delete("pending.json")

    def pinned(self) -> str | None:
        try:
            pins = (read_record(Pins, self.folder / "pins.json") or Pins()).pins
        except DocumentError as error:
            message = f'{error}: run "robotctl update pin" to write it afresh'
            raise RpcError(Code.PREFLIGHT_FAILED, message) from None
        return pins.get(self.component, self.configured_pin)

    def set_pin(self, version: str | None) -> None:
        pins = (read_if_valid(Pins, self.folder / "pins.json") or Pins()).pins
        pins[self.component] = version
        if version is None and self.configured_pin is None:
            del pins[self.component]
        self._save("pins.json", Pins(pins=pins))

    def last_check(self) -> CheckRecord | None:
        return self._checks().get(self.component)

    def record_check(self, at: int, error: str | None) -> None:
        last = self.last_check()
        last_success_at = last.succeeded_at if last else None
        record = CheckRecord(at=at, error=error, succeeded_at=last_success_at if error else at)
        self._save("checks.json", Checks(checks={**self._checks(), self.component: record}))

    def rescue_note(self) -> dict[str, str] | None:
        """The `key=value` lines that `robot-rescue` leaves when it has switched releases."""
        try:
            lines = (self.folder / "rescued").read_text("utf-8", "replace").splitlines()
        except FileNotFoundError:
            return None
        return {key: value for key, _, value in (line.partition("=") for line in lines)}

    def delete_rescue_note(self) -> None:
        self._delete("rescued")

    def _trials(self) -> dict[str, Trial]:
        return (read_if_valid(Pending, self.folder / "pending.json") or Pending()).trials

    def _checks(self) -> dict[str, CheckRecord]:
        return (read_if_valid(Checks, self.folder / "checks.json") or Checks()).checks

    def _save(self, name: str, record: Result) -> None:
        self.disk.replace(self.folder / name, record.model_dump_json().encode() + b"\n")

    def _delete(self, name: str) -> None:
        if (self.folder / name).exists():
            self.disk.remove(self.folder / name)
            self.disk.flush(self.folder)
