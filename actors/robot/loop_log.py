"""Logs the control loop's faults, some of the limits that it runs into, and a periodic summary."""

import logging
from collections import Counter

from actors.robot.control_reports import TickReport
from actors.robot.health import LASTING_LIMITS
from protocols.health import Fault
from protocols.state import Limit

SUMMARY_INTERVAL_S = 300.0
FAULT_OVER_S = 60.0
"""A fault is over once it has been absent for this long, so an intermittent one is logged once."""
_LOGGED_LIMITS = {*LASTING_LIMITS, Limit.LIMP_FALL}

log = logging.getLogger(__name__)


class LoopLog:
    def __init__(self, target_hz: float) -> None:
        self._target_hz = target_hz
        self._current_faults: tuple[Fault, ...] = ()
        self._fault_ticks = Counter[Fault]()
        self._fault_seen_at: dict[Fault, float] = {}
        self._last: TickReport | None = None
        self._summary_start: TickReport | None = None

    @property
    def faults(self) -> tuple[Fault, ...]:
        """The current faults, each with the number of ticks on which it has been seen."""
        ticks = self._fault_ticks
        return tuple(f.model_copy(update={"count": ticks[f]}) for f in self._current_faults)

    def record(self, tick: TickReport, faults: tuple[Fault, ...]) -> None:
        last = self._last
        if last is None or tick.ticks <= last.ticks:  # A new control actor counts from zero.
            last = tick
            self._summary_start = tick
        self._last = tick
        log.debug("tick %d: %s, limited by %s", tick.ticks, tick.activity, tick.limits)
        for limit in _LOGGED_LIMITS.intersection(tick.limits).difference(last.limits):
            level = logging.INFO if limit == Limit.SHUTDOWN else logging.WARNING
            log.log(level, "limited by %s", limit)
        self._count_faults(faults, max(1, tick.ticks - last.ticks), tick.at)
        self._summarise(tick)

    def _count_faults(self, faults: tuple[Fault, ...], ticks: int, now: float) -> None:
        for fault in faults:
            if fault not in self._fault_ticks:
                log.warning("%s", fault)
            # A fault is reported at the tick at which it begins, so a new one has lasted one tick.
            self._fault_ticks[fault] += ticks if fault in self._current_faults else 1
            self._fault_seen_at[fault] = now
        self._current_faults = faults
        for fault, seen_at in list(self._fault_seen_at.items()):
            if now - seen_at > FAULT_OVER_S:
                log.warning("%s: over, after %d ticks", fault.part, self._fault_ticks.pop(fault))
                del self._fault_seen_at[fault]

    def _summarise(self, tick: TickReport) -> None:
        start = self._summary_start
        if start and tick.at - start.at >= SUMMARY_INTERVAL_S:
            hz = (tick.ticks - start.ticks) / (tick.at - start.at)
            message = "the loop ran at %.1f Hz, %.1f%% of target, with %d ticks missed"
            log.info(message, hz, 100 * hz / self._target_hz, tick.missed - start.missed)
            self._summary_start = tick
