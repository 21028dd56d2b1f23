"""One run of the engine, as others see it: progress now, and a transcript and an entry later."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Literal

from protocols.update import Ending, Entry, Phase, Progress, RunEvent
from updater.component import InstalledComponent
from updater.environment import Environment

MAX_EVENTS = 200
MAX_REASON_LENGTH = 600
_PROGRESS_EVERY_S = 0.2

log = logging.getLogger(__name__)


@contextlib.contextmanager
def if_possible(what: str) -> Iterator[None]:
    """For bookkeeping, which a full or failing disk must not turn into a failed update."""
    try:
        yield
    except OSError as error:
        log.warning("could not %s: %s", what, error)


class RunLog:
    def __init__(
        self,
        ledger: InstalledComponent,
        around: Environment,
        requested_by: str | None,
        number: int | None,
    ) -> None:
        self.ledger, self.around, self.requested_by = ledger, around, requested_by
        self.number = number or ledger.history.next_run()
        self.candidate: str | None = None
        self.concluded: Ending | None = None
        self._phase, self._events, self._next_progress_at = Phase.IDLE, 0, 0.0

    @property
    def reverting(self) -> bool:
        return self._phase is Phase.ROLLING_BACK

    def begin(self, target: str, source: str) -> None:
        self.event(
            "began",
            component=self.ledger.name,
            target=target,
            installed=self.ledger.store.current,
            source=source,
            requested_by=self.requested_by,
        )

    def enter(self, phase: Phase, detail: str | None = None) -> None:
        self._phase, self._next_progress_at = phase, 0.0
        self.event("phase", phase=phase.value, detail=detail)
        self.around.on_progress(Progress(component=self.ledger.name, phase=phase, detail=detail))

    def advance(self, done: int, total: int | None) -> None:
        if (now := self.around.clock()) >= self._next_progress_at:
            self._next_progress_at = now + _PROGRESS_EVERY_S
            percent = min(100, 100 * done // total) if total else None
            progress = Progress(component=self.ledger.name, phase=self._phase, percent=percent)
            self.around.on_progress(progress)

    def note(self, text: str) -> None:
        log.info("%s", text)
        self.event("note", text=text)

    def event(self, event: str, **members: object) -> None:
        self._events += 1
        if self._events <= MAX_EVENTS:
            self._record(event, members)

    def conclude(
        self,
        kind: Literal["success", "rolled_back", "aborted"],
        before: str | None,
        version: str | None,
        reason: str | None = None,
    ) -> None:
        """Write the run's line of the history."""
        self.concluded = Ending(kind=kind, reason=reason and reason[:MAX_REASON_LENGTH])
        entry = Entry(
            at=int(self.around.wall_clock()),
            component=self.ledger.name,
            from_=before,
            to=version,
            outcome=self.concluded,
            run=self.number,
            requested_by=self.requested_by,
        )
        level = logging.INFO if kind == "success" else logging.WARNING
        log.log(level, "%s %s to %s: %s %s", self.ledger.name, before, version, kind, reason or "")
        self.ledger.history.add(entry)

    def end(self, summary: str) -> None:
        if self._events > MAX_EVENTS:
            self._record("truncated", {"dropped": self._events - MAX_EVENTS})
        ending = self.concluded and self.concluded.model_dump()
        self._record("ended", {"outcome": ending, "summary": summary})
        with if_possible("close the transcript"):
            self.ledger.history.close(self.number)

    def _record(self, event: str, members: dict[str, object]) -> None:
        line = RunEvent.model_validate(
            {"at": int(self.around.wall_clock()), "event": event, **members}
        )
        with if_possible("write the transcript"):
            self.ledger.history.record(self.number, line)
