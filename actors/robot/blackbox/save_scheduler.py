"""Decides when the reel is saved, and keeps a scribe at work for just as long as that takes."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from actors.robot.blackbox.recorder import Segment
from actors.robot.blackbox.ring_buffer import RingBuffer
from actors.robot.blackbox.writer import WRITER_ROLE, Save
from actors.runtime.actor import Actor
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

    def __init__(self, host: Actor[Any]) -> None:
        self.policies: Mapping[str, int] = {}
        self._host = host
        self._reel = RingBuffer()
        self._due_at: dict[Reason, float] = {}
        self._saved_at: dict[Reason, float] = {}
        self._unfinished_saves = 0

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
            then(RpcError(Code.BUSY, "nothing has been recorded yet: try again"))
        elif self._unfinished_saves >= MAX_WAITING:
            then(RpcError(Code.BUSY, "earlier recordings are still being written: try again"))
        else:
            self._unfinished_saves += 1
            job = Save(reason, footage, dict(self.policies), time.time() - now)
            self._host.spawn_worker(WRITER_ROLE, job, partial(self._on_saved, then))

    def _on_saved(self, then: Then, outcome: Saved | RpcError) -> None:
        self._unfinished_saves -= 1
        then(outcome)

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
