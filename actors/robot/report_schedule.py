"""Decides which ticks the control actor reports, as each report wakes the socket actor."""

import math

from actors.robot.blackbox.recorder import TICKS_PER_SEGMENT
from actors.robot.controller import Controller
from actors.robot.controller_state import Decision

_TICKS_PER_POSE = 5
"""While depth frames arrive, so that the guard knows where the sensor pointed for each."""


class ReportSchedule:
    """A robot that nobody watches is reported when it changes, and with each black box segment."""

    def __init__(self, controller: Controller, stall_periods: int) -> None:
        self._controller = controller
        # Health counts a report that is `stall_periods` ticks old as a stall.
        self._idle_period = min(TICKS_PER_SEGMENT, math.ceil(stall_periods / 2))
        self._last_summary: object = None

    def make_next_tick_due(self) -> None:
        self._last_summary = None

    def is_due(self, decision: Decision, ticks: int, now: float, *, subscribed: bool) -> bool:
        """`subscribed` says that a client wants `robot.state`."""
        state = self._controller.state
        faults = state.bus_status.faults
        summary = (decision.activity, decision.limits, decision.holder, decision.fallen, faults)
        changed = summary != self._last_summary
        self._last_summary = summary
        if subscribed or changed or ticks % self._idle_period == 0:
            return True
        if state.goals.running:
            return True
        depth_arrives = now <= state.clearance.until < math.inf
        return self._controller.is_guarded(now) or (depth_arrives and ticks % _TICKS_PER_POSE == 0)
