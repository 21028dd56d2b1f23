"""The controller's one way in, which notes all that passes. It runs inside the control loop."""

import pickle
from typing import Any

from actors.robot import command_handlers
from actors.robot.arbiter import CommandRefusedError
from actors.robot.blackbox import checkpoint_format
from actors.robot.blackbox.entries import Change, Decision, Entry, Intent, Sensed, Tick
from actors.robot.controller import Controller
from actors.robot.hardware import BusSample, BusStatus, Drive
from actors.runtime.rpc_messages import Call
from protocols import robot, table
from protocols.messages import Message
from protocols.recording import Reason
from protocols.state import Limit

FOOTAGE_TICKS = 10
MAX_FOOTAGE_ENTRIES = 64
FOOTAGES_PER_CHECKPOINT = 10

_INCIDENTS = {
    Limit.LIMP_FALL: Reason.FALL,
    Limit.HALT: Reason.HALT,
    Limit.HARDWARE: Reason.FAULT,
    Limit.NOT_FINITE: Reason.FAULT,
    Limit.THERMAL: Reason.FAULT,
    Limit.BATTERY: Reason.FAULT,
}


class Segment(Message):
    """Pickled, as bytes are small and no work for the garbage collector. No file holds a pickle."""

    number: int
    at: float
    checkpoint: bytes | None
    """The state before the first of the entries."""
    entries: bytes
    incident: Reason | None


class Recorder:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._entries: list[Entry] = []
        self._checkpoint: bytes | None = pickle.dumps(checkpoint_format.capture(controller))
        self._footages = self._ticks = 0
        self._incident: Reason | None = None
        self._limits = set(Limit)  # What is wrong from the start has no lead-up to show.
        self._fallen = False

    @property
    def due(self) -> bool:
        full = len(self._entries) >= MAX_FOOTAGE_ENTRIES
        return full or self._incident is not None or self._ticks % FOOTAGE_TICKS == 0

    def apply(self, change: Change) -> None:
        self._entries.append(change)
        change.apply(self._controller)

    def tick(self, sample: BusSample | None, condition: BusStatus, now: float) -> Drive | None:
        controller, decision = self._controller, None
        if condition is not controller.condition:
            self.apply(Sensed(now, condition))
        self._ticks += 1
        try:
            drive = controller.tick(sample, condition, now)
            decision = Decision.of(controller, drive, now)
        finally:
            self._entries.append(Tick(now, self._ticks, sample, decision))
        self._watch(decision.fallen)
        return drive

    def intend(self, call: Call[Any], now: float) -> robot.CommandResult | robot.Gaze:
        """Raises RefusedError."""
        refusal = None
        try:
            return command_handlers.HANDLERS[table.METHODS[call.method]](self._controller, call)
        except CommandRefusedError as error:
            refusal = str(error)
            raise
        finally:
            params = call.params.model_dump()
            self._entries.append(Intent(now, call.at, call.method, params, call.caller, refusal))

    def cut(self, now: float) -> Segment:
        """All since the last cut."""
        entries = pickle.dumps(self._entries)
        footage = Segment(self._footages, now, self._checkpoint, entries, self._incident)
        self._entries, self._checkpoint, self._incident = [], None, None
        self._footages += 1
        if self._footages % FOOTAGES_PER_CHECKPOINT == 0:
            self._checkpoint = pickle.dumps(checkpoint_format.capture(self._controller))
        return footage

    def _watch(self, fallen: bool) -> None:
        controller = self._controller
        if controller.limits != self._limits:
            new = controller.limits - self._limits
            self._incident = next((_INCIDENTS[each] for each in _INCIDENTS if each in new), None)
            self._limits = controller.limits
        if fallen and not self._fallen and controller.posture.enabled:
            self._incident = Reason.FALL
        self._fallen = fallen
