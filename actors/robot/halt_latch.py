"""Keeps a halt in a file on disk, so that it stays in force after the robot reboots."""

import contextlib
import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from actors.runtime.actor import Actor
from ducklib.fault_log import FaultLog
from ducklib.files import read_record, replace_file
from protocols.actor_messages import WorkerRequest
from protocols.errors import RpcError
from protocols.file_parsing import DocumentError
from protocols.robot import HaltRecord
from protocols.services import Layout
from protocols.session import Peer
from protocols.via_and_priority import Priority

IO_ROLE = "io"
SAVE_TIMEOUT_S = 1.0
RETRY_S = 1.0
_FILE = "robotd/halt.json"

log = logging.getLogger(__name__)


class SaveHalt(WorkerRequest):
    """The reply is None, or the reason why the file could not be written."""

    halted_by: Peer | None


class HaltSaver:
    """Runs in the control actor. Asks the I/O worker to write the file, until it has."""

    def __init__(self, control: Actor[Any]) -> None:
        self._control = control
        self._unsaved: SaveHalt | None = None
        self._retry_at = math.inf
        self._callbacks: list[Callable[[str | None], None]] = []
        self._fault = FaultLog(log, "the halt latch is out of date: %s", logging.ERROR)

    @property
    def is_current(self) -> bool:
        return self._unsaved is None

    def save(self, halted_by: Peer | None) -> None:
        self._unsaved = SaveHalt(halted_by)
        self._send(self._unsaved)

    def retry_if_due(self) -> None:
        if self._unsaved and self._control.now() >= self._retry_at:
            self._send(self._unsaved)

    def when_settled(self, callback: Callable[[str | None], None]) -> None:
        """Call back within SAVE_TIMEOUT_S, with None or the reason why the file is out of date."""
        if self._unsaved and self._retry_at == math.inf:
            self._callbacks.append(callback)
        else:
            callback(self._fault.text)

    def finish(self, then: Callable[[], None]) -> None:
        """Call this when robotd is stopping. A dead I/O worker is not restarted then."""

        def write_if_unsaved(_: str | None) -> None:
            if self._unsaved:  # The control loop has ended, so this process may wait for the disk.
                write(self._control.launch.layout, self._unsaved.halted_by)
            then()

        self.when_settled(write_if_unsaved)

    def _send(self, request: SaveHalt) -> None:
        self._retry_at = math.inf
        on_reply = partial(self._on_reply, request)
        self._control.request_worker(IO_ROLE, request, on_reply, SAVE_TIMEOUT_S)

    def _on_reply(self, request: SaveHalt, problem: str | RpcError | None) -> None:
        if request is self._unsaved and problem is None:
            self._unsaved = None
            self._fault.clear()
        elif problem is None:
            return  # A later change is on its way to the disk.
        else:
            stalled = "the disk has not taken the change yet, and robotd keeps trying"
            self._fault.set(problem if isinstance(problem, str) else stalled)
            if request is self._unsaved:
                self._retry_at = self._control.now() + RETRY_S
        callbacks = self._callbacks
        self._callbacks = []
        for callback in callbacks:
            callback(self._fault.text)


def load(layout: Layout) -> Peer | None:
    """Who halted the robot, or None if it is not halted."""
    try:
        record = read_record(HaltRecord, layout.state / _FILE)
    except DocumentError as error:
        log.error("staying halted, as the latch cannot be read: %s", error)
        return Peer(rank=Priority.LOCAL, name="an unreadable halt latch")
    return record.halted_by if record else None


def write(layout: Layout, halted_by: Peer | None) -> str | None:
    """Returns None, or the reason why the file could not be written."""
    path = layout.state / _FILE
    record = HaltRecord(halted_by=halted_by) if halted_by else None
    with contextlib.suppress(DocumentError):
        if read_record(HaltRecord, path) == record:  # As after a write that was only slow.
            return None
    try:
        if record:
            replace_file(path, record.model_dump_json().encode())
        else:
            path.unlink()
    except OSError as error:
        return f"cannot write {path}: {error.strerror}"
    return None
