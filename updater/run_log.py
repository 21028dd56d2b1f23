"""Reports one run of the update engine: live progress, a transcript, and a history entry."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from typing import Literal

from ducklib.rate_limiter import RateLimiter
from protocols.update import Ending, Entry, Phase, Progress, RunEvent
from updater.component import InstalledComponent
from updater.injected_dependencies import Environment

MAX_EVENTS = 200
MAX_REASON_LENGTH = 600
_PROGRESS_HZ = 5
_WAITING_REPORT_S = 1.0

log = logging.getLogger(__name__)


@contextlib.contextmanager
def best_effort(what: str) -> Iterator[None]:
    """Log a disk error and carry on. Bookkeeping that fails must not fail the update."""
    try:
        yield
    except OSError as error:
        log.warning("could not %s: %s", what, error)


class RunLog:
    """Each step of a run receives the RunLog, which also holds the component and environment."""

    def __init__(
        self, component: InstalledComponent, env: Environment, by: str | None, number: int | None
    ) -> None:
        self.component = component
        self.env = env
        self.requested_by = by
        self.number = number or component.history.next_run()
        self.candidate: str | None = None
        self.ending: Ending | None = None
        self.warnings: list[str] = []
        self._phase = Phase.IDLE
        self._event_count = 0
        self._progress_limiter = RateLimiter(_PROGRESS_HZ)

    @property
    def rolling_back(self) -> bool:
        return self._phase is Phase.ROLLING_BACK

    def enter(self, phase: Phase, detail: str | None = None) -> None:
        self._phase = phase
        self._progress_limiter = RateLimiter(_PROGRESS_HZ)
        self.event("phase", phase=phase.value, detail=detail)
        self.env.on_progress(Progress(component=self.component.name, phase=phase, detail=detail))

    def report_progress(self, done: int = 0, total: int | None = None) -> None:
        """Without a total, this only tells the client that the run is still alive."""
        if self._progress_limiter.allow(self.env.clock()):
            percent = min(100, 100 * done // total) if total else None
            progress = Progress(component=self.component.name, phase=self._phase, percent=percent)
            self.env.on_progress(progress)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Keep reporting progress during a wait that has its own timeout, such as for a program.

        A thread reports, so the caller must report nothing itself until the wait is over.
        """
        over = threading.Event()

        def report() -> None:
            while not over.wait(_WAITING_REPORT_S):
                self.report_progress()

        reporter = threading.Thread(target=report)
        reporter.start()
        try:
            yield
        finally:
            over.set()
            reporter.join()

    def note(self, text: str) -> None:
        log.info("%s", text)
        self.event("note", text=text)

    def event(self, event: str, **members: object) -> None:
        self._event_count += 1
        if self._event_count <= MAX_EVENTS:
            self._write_event(event, **members)

    def add_to_history(
        self,
        kind: Literal["success", "rolled_back", "aborted"],
        before: str | None,
        version: str | None,
        reason: str | None = None,
    ) -> None:
        self.ending = Ending(kind=kind, reason=reason[:MAX_REASON_LENGTH] if reason else None)
        entry = Entry(
            at=int(self.env.wall_clock()),
            component=self.component.name,
            from_=before,
            to=version,
            outcome=self.ending,
            run=self.number,
            requested_by=self.requested_by,
        )
        level = logging.INFO if kind == "success" else logging.WARNING
        log.log(level, "%s %s to %s: %s %s", entry.component, before, version, kind, reason or "")
        self.component.history.add(entry)

    def end(self, summary: str) -> None:
        if self._event_count > MAX_EVENTS:
            self._write_event("truncated", dropped=self._event_count - MAX_EVENTS)
        outcome = self.ending and self.ending.model_dump()
        self._write_event("ended", outcome=outcome, summary=summary)
        with best_effort("close the transcript"):
            self.component.history.close_transcript(self.number)

    def _write_event(self, event: str, **members: object) -> None:
        line = RunEvent(at=int(self.env.wall_clock()), event=event, **members)
        with best_effort("write the transcript"):
            self.component.history.add_event(self.number, line)
