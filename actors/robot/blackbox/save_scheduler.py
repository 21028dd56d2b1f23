"""Decides when the black box's buffer is saved, and starts a writer worker for each save."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from actors.robot.blackbox.recorder import Segment
from actors.robot.blackbox.ring_buffer import RingBuffer
from actors.robot.blackbox.writer import WRITER_ROLE, Save
from actors.runtime.actor import Actor
from protocols.errors import Code, RpcError
from protocols.recording import Reason, Saved
from protocols.robot_settings import PolicySettings

AFTERMATH_S = 2.0
"""A save waits this long after its incident, to include what followed."""
MIN_INTERVAL_S = 10.0
"""An incident's save is delayed until this long after the last save with the same Reason."""
MAX_UNFINISHED_SAVES = 3

log = logging.getLogger(__name__)


class SaveScheduler:
    """Runs in the socket actor, so that the buffer outlives a control actor that dies or hangs."""

    def __init__(self, host: Actor[Any]) -> None:
        self._policy_checksums: dict[str, int] = {}
        self._policy_settings: PolicySettings | None = None
        self._host = host
        self._buffer = RingBuffer()
        self._due_at: dict[Reason, float] = {}
        self._saved_at: dict[Reason, float] = {}
        self._unfinished_saves = 0

    def add(self, segment: Segment) -> None:
        if self._buffer.has_gap_before(segment):
            self._flush()
        self._buffer.add(segment)
        if reason := segment.incident:
            earliest = self._saved_at.get(reason, -math.inf) + MIN_INTERVAL_S
            self._due_at.setdefault(reason, max(segment.at + AFTERMATH_S, earliest))
        self._save_due(segment.at)

    def set_policies(self, checksums: dict[str, int], settings: PolicySettings) -> None:
        """A recording is replayed with one set of policies, so a change ends the current one."""
        settings_changed = self._policy_settings not in (None, settings)
        files_changed = self._policy_checksums not in ({}, checksums)
        if settings_changed or files_changed:
            self._flush()
        self._policy_checksums = checksums
        self._policy_settings = settings

    def on_control_down(self) -> None:
        self._due_at[Reason.CRASH] = -math.inf
        self._flush()

    def save(self, reason: Reason, on_done: Callable[[Saved | RpcError], None]) -> None:
        def on_reply(outcome: Saved | RpcError) -> None:
            self._unfinished_saves -= 1
            on_done(outcome)

        if not (segments := self._buffer.segments):
            on_done(RpcError(Code.BUSY, "nothing has been recorded yet: try again"))
        elif self._unfinished_saves >= MAX_UNFINISHED_SAVES:
            on_done(RpcError(Code.BUSY, "earlier recordings are still being written: try again"))
        else:
            self._unfinished_saves += 1
            unix_offset_s = time.time() - self._host.now()
            request = Save(
                reason, segments, self._policy_checksums, unix_offset_s, self._policy_settings
            )
            self._host.spawn_worker(WRITER_ROLE, request, on_reply)

    def _flush(self) -> None:
        """Make every scheduled save now, and empty the buffer."""
        self._save_due(math.inf)
        self._buffer = RingBuffer()

    def _save_due(self, now: float) -> None:
        for reason in [each for each, due_at in self._due_at.items() if due_at <= now]:
            del self._due_at[reason]
            self._saved_at[reason] = self._host.now()
            self.save(reason, _log_outcome)


def _log_outcome(outcome: Saved | RpcError) -> None:
    if isinstance(outcome, RpcError):
        log.info("the black box was not saved: %s", outcome)
    else:
        log.warning('the black box is saved: run "robotctl replay %s"', outcome.path)
