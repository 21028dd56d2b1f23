"""Remembers how recent runs ended, so that a node can tell those who missed it."""

from actors.flock.timing import HEARTBEAT_S
from ducklib.rate_limiter import RateLimiter
from protocols.flock import Outcome
from protocols.flock_messages import CoordinatorHeartbeat

RUNS_KEPT = 256


def ends_run(heartbeat: CoordinatorHeartbeat, term: int) -> bool:
    """Whether this ends the run for a node in `term`. A replaced coordinator cannot fail a run."""
    final = heartbeat.outcome in (Outcome.CANCELLED, Outcome.SUCCESS)
    return heartbeat.over and (final or heartbeat.term >= term)


class RunEndings:
    def __init__(self) -> None:
        self._endings: dict[str, CoordinatorHeartbeat | None] = {}
        self._limiter = RateLimiter(1 / HEARTBEAT_S, burst=2)

    def __contains__(self, task_id: str) -> bool:
        return task_id in self._endings

    def get(self, task_id: str) -> CoordinatorHeartbeat | None:
        return self._endings.get(task_id)

    def add(self, task_id: str, ending: CoordinatorHeartbeat | None = None) -> None:
        """Without an `ending`, only this node has finished with the run."""
        known = self._endings.get(task_id)
        if known is None or (ending and known.outcome is Outcome.FAILURE):
            self._endings[task_id] = ending
        if len(self._endings) > RUNS_KEPT:
            del self._endings[next(iter(self._endings))]

    def reminder(self, task_id: str, term: int, now: float) -> CoordinatorHeartbeat | None:
        """The message to send to a node in `term` that acts as if the run went on."""
        ending = self._endings.get(task_id)
        return ending if ending and ends_run(ending, term) and self._limiter.allow(now) else None
