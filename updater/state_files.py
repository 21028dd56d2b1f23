"""Reads and writes one component's entries in the updater's small state files.

A damaged file reads as a missing one. It is set aside before anything is written in its place, and
`update.status` reports it until its owner deletes it.
"""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ducklib.file_lock import file_lock
from ducklib.files import replace_file
from protocols.base_models import Result
from protocols.errors import Code, RpcError
from protocols.release import CheckRecord, Checks, Pending, Pins, Trial
from updater.file_operations import Disk, read_if_valid

PENDING = "pending.json"
PINS = "pins.json"
SPARE_PINS = "pins.spare.json"
CHECKS = "checks.json"
RESCUE_NOTE = "rescued"
LOCK = "update.lock"
_MODELS: dict[str, type[Result]] = {PENDING: Pending, PINS: Pins, CHECKS: Checks}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StateFiles:
    folder: Path
    runtime_folder: Path
    """In memory, so it can be written when the disk cannot."""
    disk: Disk
    component: str
    configured_pin: str | None

    @contextlib.contextmanager
    def locked(self, *, wait: bool = False) -> Iterator[None]:
        """Hold the lock that every updaterd and the `robot-rescue` script share."""
        self.disk.ensure_folder(self.folder)
        self._set_aside_if_damaged(LOCK)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(file_lock(self.folder / LOCK, None if wait else 0))
            except TimeoutError:
                raise RpcError(Code.BUSY, "another update is running: wait for it") from None
            yield

    def is_damaged(self, name: str) -> bool:
        path = self.folder / name
        if not path.exists():
            return False
        if name == RESCUE_NOTE:
            return self.rescue_note() is None
        if name in _MODELS:
            return read_if_valid(_MODELS[name], path) is None
        return name == LOCK and not path.is_file()

    def repair(self) -> None:
        """Set each damaged file aside, and restore the pins from their spare copy."""
        pins = self._pins()
        for name in (PENDING, RESCUE_NOTE):
            self._set_aside_if_damaged(name)
        if self.is_damaged(PINS):
            self._save(PINS, pins)
        # An earlier release, or the owner, may have changed the pins without their spare.
        if not (self.folder / PINS).exists():
            self._delete(SPARE_PINS)
        elif read_if_valid(Pins, self.folder / SPARE_PINS) != pins:
            self._save(SPARE_PINS, pins)
        if self.is_damaged(CHECKS):
            with self.checks_locked():
                self._set_aside_if_damaged(CHECKS)

    def checks_locked(self) -> contextlib.AbstractContextManager[object]:
        """`checks.json` has a lock of its own, because a check does not take the update lock."""
        self.runtime_folder.mkdir(parents=True, exist_ok=True)
        return file_lock(self.runtime_folder / "checks.lock", timeout_s=5)

    def trial(self) -> Trial | None:
        return self._trials().get(self.component)

    def set_trial(self, trial: Trial | None) -> None:
        trials = {name: each for name, each in self._trials().items() if name != self.component}
        if trial:
            trials[self.component] = trial
        if trials:
            self._save(PENDING, Pending(trials=trials))
        else:
            self._delete(PENDING)

    def pinned(self) -> str | None:
        return self._pins().pins.get(self.component, self.configured_pin)

    def set_pin(self, version: str | None) -> None:
        pins = self._pins().pins
        pins[self.component] = version
        if version is None and self.configured_pin is None:
            del pins[self.component]
        self._save(SPARE_PINS, Pins(pins=pins))
        self._save(PINS, Pins(pins=pins))

    def last_check(self) -> CheckRecord | None:
        return self._checks().get(self.component)

    def record_check(self, at: int, error: str | None) -> None:
        """If the disk refuses the record, it is kept in memory until the next one or a reboot."""
        with self.checks_locked():
            record = CheckRecord(at=at, succeeded_at=at)
            if error:
                last = self.last_check() or CheckRecord(at=at)
                failures = (last.failures or 0) + 1
                record = CheckRecord(
                    at=at, error=error, succeeded_at=last.succeeded_at, failures=failures
                )
            checks = Checks(checks={**self._checks(), self.component: record})
            try:
                self._save(CHECKS, checks)
            except OSError as refusal:
                log.warning("the check's result will not survive a reboot: %s", refusal)
                replace_file(self.runtime_folder / CHECKS, _encode(checks), durable=False)
            else:
                (self.runtime_folder / CHECKS).unlink(missing_ok=True)

    def rescue_note(self) -> dict[str, str] | None:
        """The `key=value` lines that `robot-rescue` leaves when it has switched releases."""
        try:
            lines = (self.folder / RESCUE_NOTE).read_text("utf-8", "replace").splitlines()
        except OSError:
            return None
        note = {key: value for key, _, value in (line.partition("=") for line in lines)}
        return note if "from" in note else None

    def delete_rescue_note(self) -> None:
        self._delete(RESCUE_NOTE)

    def _trials(self) -> dict[str, Trial]:
        return (read_if_valid(Pending, self.folder / PENDING) or Pending()).trials

    def _pins(self) -> Pins:
        name = SPARE_PINS if self.is_damaged(PINS) else PINS
        return read_if_valid(Pins, self.folder / name) or Pins()

    def _checks(self) -> dict[str, CheckRecord]:
        unsaved = read_if_valid(Checks, self.runtime_folder / CHECKS)
        return (unsaved or read_if_valid(Checks, self.folder / CHECKS) or Checks()).checks

    def _set_aside_if_damaged(self, name: str) -> None:
        if self.is_damaged(name):
            log.error("%s is damaged: setting it aside", self.folder / name)
            self.disk.set_aside(self.folder / name)

    def _save(self, name: str, record: Result) -> None:
        path = self.folder / name
        if self.is_damaged(name) or path.is_dir():
            # The new file is written first: on a full disk, the damage must stay visible.
            repaired = path.with_name(f".{name}.repaired")
            self.disk.replace(repaired, _encode(record))
            log.error("%s is damaged: setting it aside", path)
            self.disk.set_aside(path)
            self.disk.rename(repaired, path)
            self.disk.flush(self.folder)
        else:
            self.disk.replace(path, _encode(record))

    def _delete(self, name: str) -> None:
        self._set_aside_if_damaged(name)
        if (self.folder / name).exists():
            self.disk.remove(self.folder / name)
            self.disk.flush(self.folder)


def _encode(record: Result) -> bytes:
    return record.model_dump_json().encode() + b"\n"
