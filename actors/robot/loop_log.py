"""What the loop writes to the journal: each fault once, each change of limit, and a summary."""

import logging
from dataclasses import dataclass

from actors.robot.control_reports import TickReport
from protocols.health import Fault
from protocols.state import Limit

SUMMARY_S = 300.0
FORGET_S = 60.0
_NOTABLE = {Limit.THERMAL, Limit.BATTERY, Limit.HALT, Limit.LIMP_FALL, Limit.SHUTDOWN}

log = logging.getLogger(__name__)


@dataclass
class _Entry:
    count: int
    last_seen_at: float


class LoopLog:
    """A fault counts as over only after a quiet minute, so one that flickers is still one entry."""

    def __init__(self, target_hz: float) -> None:
        self._target_hz = target_hz
        self._entries: dict[Fault, _Entry] = {}
        self._current: tuple[Fault, ...] = ()
        self._last: TickReport | None = None
        self._summary_from: TickReport | None = None

    @property
    def faults(self) -> tuple[Fault, ...]:
        """Those in force, each with the number of ticks that it has been seen on."""
        return tuple(f.model_copy(update={"count": self._entries[f].count}) for f in self._current)

    def record(self, tick: TickReport, faults: tuple[Fault, ...]) -> None:
        last, self._last = self._last, tick
        if last is None or tick.ticks <= last.ticks:  # A new control actor counts from zero.
            last = self._summary_from = tick
        log.debug("tick %d: %s, limited by %s", tick.ticks, tick.activity, tick.limits)
        for limit in _NOTABLE.intersection(tick.limits).difference(last.limits):
            log.warning("limited by %s", limit)
        self._count(faults, max(1, tick.ticks - last.ticks), tick.at)
        self._summarise(tick)

    def _count(self, faults: tuple[Fault, ...], ticks: int, now: float) -> None:
        self._current = faults
        for fault in faults:
            if fault not in self._entries:
                log.warning("%s", fault)
            entry = self._entries.setdefault(fault, _Entry(0, now))
            entry.count, entry.last_seen_at = entry.count + ticks, now
        for fault, entry in list(self._entries.items()):
            if now - entry.last_seen_at > FORGET_S:
                log.warning("%s: over, after %d ticks", fault.part, entry.count)
                del self._entries[fault]

    def _summarise(self, tick: TickReport) -> None:
        start = self._summary_from
        if start is None or tick.at - start.at < SUMMARY_S:
            return
        hz = (tick.ticks - start.ticks) / (tick.at - start.at)
        log.info(
            "the loop ran at %.1f Hz, %.1f%% of target, with %d ticks missed",
            *(hz, 100 * hz / self._target_hz, tick.missed - start.missed),
        )
        self._summary_from = tick
