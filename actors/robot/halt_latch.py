"""Keeps a halt in a file, so that it stays in force after robotd restarts or the robot reboots."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from actors.runtime.actor import Actor
from ducklib.files import read_record, replace_file
from protocols.actor_messages import WorkerRequest
from protocols.errors import RpcError
from protocols.file_parsing import DocumentError
from protocols.robot import HaltRecord
from protocols.services import Layout
from protocols.session import Peer
from protocols.via_and_priority import Priority

IO_ROLE = "io"
_FILE = "robotd/halt.json"

log = logging.getLogger(__name__)


class SaveHalt(WorkerRequest):
    halted_by: Peer | None


class HaltSaver:
    """Runs in the control actor. Asks the I/O worker to write the file, and tracks the reply."""

    def __init__(self, control: Actor[Any]) -> None:
        self._control = control
        self._unsaved: SaveHalt | None = None
        self._callbacks: list[Callable[[], None]] = []
        self._finishing = False

    def save(self, halted_by: Peer | None) -> None:
        self._unsaved = SaveHalt(halted_by)
        self.retry()

    def retry(self) -> None:
        """Send the unsaved change, if there is one. Call it whenever the I/O worker starts."""
        if request := self._unsaved:
            on_reply = partial(self._on_reply, request)
            self._control.request_worker(IO_ROLE, request, on_reply, math.inf)

    def when_saved(self, callback: Callable[[], None]) -> None:
        if self._unsaved:
            self._callbacks.append(callback)
        else:
            callback()

    def finish(self, callback: Callable[[], None]) -> None:
        """Like `when_saved`, but for use while robotd is stopping.

        A dead I/O worker is not restarted then, so this process writes the file in its place.
        """
        self._finishing = True
        self.when_saved(callback)
        if not self._control.is_up(IO_ROLE):
            self.retry()

    def _on_reply(self, request: SaveHalt, error: RpcError | None) -> None:
        if request is not self._unsaved or (error and not self._finishing):
            return
        if error:  # The control loop has ended, so this process may now wait for the disk.
            write(self._control.launch.layout, request.halted_by)
        self._unsaved = None
        while self._callbacks:
            self._callbacks.pop(0)()


def load(layout: Layout) -> Peer | None:
    """Who halted the robot, or None if it is not halted."""
    try:
        record = read_record(HaltRecord, layout.state / _FILE)
    except DocumentError as error:
        log.error("staying halted, as the latch cannot be read: %s", error)
        return Peer(rank=Priority.LOCAL, name="an unreadable halt latch")
    return record.halted_by if record else None


def write(layout: Layout, halted_by: Peer | None) -> None:
    path = layout.state / _FILE
    try:
        if halted_by is None:
            path.unlink(missing_ok=True)
        else:
            replace_file(path, HaltRecord(halted_by=halted_by).model_dump_json().encode())
    except OSError as error:
        log.error("the halt's state will not outlive a restart: %s", error)
