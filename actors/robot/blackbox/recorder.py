"""Collects the control loop's entries into segments, and notices incidents that need saving."""

import pickle
from typing import Any

from actors.robot.blackbox.entries import Command, Entry, Tick
from actors.robot.bus_data import BusSample
from actors.robot.controller import Controller
from actors.robot.controller_state import Decision
from actors.runtime.rpc_messages import Call
from protocols.actor_messages import Message
from protocols.recording import Reason
from protocols.state import Limit

TICKS_PER_SEGMENT = 10
MAX_SEGMENT_ENTRIES = 64
SEGMENTS_PER_CHECKPOINT = 10

_INCIDENTS = {
    Limit.LIMP_FALL: Reason.FALL,
    Limit.HALT: Reason.HALT,
    Limit.HARDWARE: Reason.FAULT,
    Limit.NOT_FINITE: Reason.FAULT,
    Limit.THERMAL: Reason.FAULT,
    Limit.BATTERY: Reason.FAULT,
}


class Segment(Message):
    """A batch of consecutive entries.

    The entries are pickled into one bytes object, so that the garbage collector need not scan
    them. The pickles are never written to disk.
    """

    number: int
    at: float
    checkpoint: bytes | None
    """The pickled ControllerState from before the first entry. Most segments have None."""
    entries: bytes
    incident: Reason | None


class Recorder:
    """Records the controller's inputs and decisions, without affecting what it decides."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._entries: list[Entry] = []
        self._checkpoint: bytes | None = pickle.dumps(controller.snapshot())
        self._segments = 0
        self._ticks = 0
        self._incident: Reason | None = None
        # The limits in force at the previous tick. Only a new limit can be an incident, so starting
        # with all of them keeps a limit that is in force at start-up from counting as one.
        self._limits: tuple[str, ...] = tuple(Limit)
        self._fallen = False

    @property
    def segment_due(self) -> bool:
        full = len(self._entries) >= MAX_SEGMENT_ENTRIES
        return full or self._incident is not None or self._ticks % TICKS_PER_SEGMENT == 0

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)

    def add_command(self, now: float, call: Call[Any], refusal: str | None) -> None:
        self.add(Command(now, call.at, call.method, call.params.model_dump(), call.caller, refusal))

    def add_tick(self, now: float, sample: BusSample | None, decision: Decision | None) -> None:
        self._ticks += 1
        self.add(Tick(now, self._ticks, sample, decision))
        if decision is None:
            return
        if decision.limits != self._limits:
            new = set(decision.limits) - set(self._limits)
            self._incident = next((_INCIDENTS[each] for each in _INCIDENTS if each in new), None)
            self._limits = decision.limits
        if decision.fallen and not self._fallen and self._controller.state.motion.enabled:
            self._incident = Reason.FALL
        self._fallen = decision.fallen

    def take_segment(self, now: float) -> Segment:
        """The entries since the last call."""
        entries = pickle.dumps(self._entries)
        segment = Segment(self._segments, now, self._checkpoint, entries, self._incident)
        self._entries = []
        self._incident = None
        self._segments += 1
        checkpoint_due = self._segments % SEGMENTS_PER_CHECKPOINT == 0
        self._checkpoint = pickle.dumps(self._controller.snapshot()) if checkpoint_due else None
        return segment
