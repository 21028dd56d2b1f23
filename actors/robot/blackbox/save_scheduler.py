"""Decides when the reel is saved, and keeps a scribe at work for just as long as that takes."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Mapping

from actors.robot.blackbox.recorder import Segment
from actors.robot.blackbox.ring_buffer import RingBuffer
from actors.robot.blackbox.writer import WRITER_ROLE, Dismissed, Save, Written
from actors.runtime.inline_handlers import SocketHost
from protocols.errors import Code, RpcError
from protocols.recording import Reason, Saved

AFTERMATH_S = 2.0
SPACING_S = 10.0
"""Between two saves for one reason. The later is put off, not lost: the reel is longer."""
MAX_WAITING = 3

Then = Callable[[Saved | RpcError], None]

log = logging.getLogger(__name__)


class SaveScheduler:
    """Part of the desk, so that the reel outlives a control actor that dies or hangs."""

    def __init__(self, host: SocketHost) -> None:
        self.policies: Mapping[str, int] = {}
        self._host = host
        self._reel = RingBuffer()
        self._due_at: dict[Reason, float] = {}
        self._saved_at: dict[Reason, float] = {}
        self._jobs: deque[tuple[Save, Then]] = deque()
        self._writing = False

    def add(self, footage: Segment) -> None:
        if self._reel.is_broken_by(footage):
            self._save_due(math.inf)
        self._reel.add(footage)
        if reason := footage.incident:
            earliest = self._saved_at.get(reason, -math.inf) + SPACING_S
            self._due_at.setdefault(reason, max(footage.at + AFTERMATH_S, earliest))
        self._save_due(footage.at)

    def on_control_down(self) -> None:
        self._due_at[Reason.CRASH] = -math.inf
        self._save_due(math.inf)
        self._reel = RingBuffer()

    def save(self, reason: Reason, then: Then) -> None:
        now, footage = self._host.now(), self._reel.footage
        if not footage:
            return then(RpcError(Code.BUSY, "nothing has been recorded yet: try again"))
        if len(self._jobs) < MAX_WAITING:
            job = Save(reason, footage, dict(self.policies), time.time() - now)
            self._jobs.append((job, then))
        else:
            then(RpcError(Code.BUSY, "earlier recordings are still being written: try again"))
        if not self._writing:
            self._host.hire(WRITER_ROLE)
        return None

    def on_scribe_free(self) -> None:
        self._writing = bool(self._jobs)
        self._host.tell(WRITER_ROLE, self._jobs[0][0] if self._jobs else Dismissed())

    def on_written(self, written: Written) -> None:
        if self._writing:
            self._jobs.popleft()[1](written.outcome)
            self.on_scribe_free()

    def on_scribe_down(self) -> None:
        if self._writing:
            self._writing = False
            while self._jobs:
                error = RpcError(Code.INTERNAL, "the recording's writer died: see robotd's log")
                self._jobs.popleft()[1](error)

    def _save_due(self, now: float) -> None:
        for reason in [each for each, due_at in self._due_at.items() if due_at <= now]:
            del self._due_at[reason]
            self._saved_at[reason] = self._host.now()
            self.save(reason, _report)


def _report(outcome: Saved | RpcError) -> None:
    if isinstance(outcome, RpcError):
        log.info("the black box was not saved: %s", outcome)
    else:
        log.warning('the black box is saved: run "robotctl replay %s"', outcome.path)
