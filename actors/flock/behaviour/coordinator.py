"""Waits until every member has loaded a behaviour, names the instant, and collects the results."""

import math

from actors.flock import timing
from actors.flock.behaviour.status_table import ENDED, StatusTable
from actors.flock.coordinator import Coordinator, Host, Mandate
from actors.flock.election import majority_of
from protocols.flock import Outcome, Run, Start
from protocols.flock_messages import BehaviourPlan, BehaviourStatus, FlockMessage, Phase

COUNTDOWN_S = 1.5
SILENT_AFTER_S = 15.0
"""The run stops waiting for a member that has been silent for this long."""
_COUNTDOWN_REPEAT_S = 0.2
_SHARING_S = 2.5 * timing.HEARTBEAT_S
"""After a takeover the run lasts this much longer, so that whoever rejoins hears every result."""


def begin(start: Start, host: Host, mandate: Mandate, now: float) -> "BehaviourCoordinator":
    table = StatusTable(mandate.member_names)
    return BehaviourCoordinator(start.behaviour or "", start.timeout_s, table, host, mandate, now)


class BehaviourCoordinator(Coordinator):
    def __init__(
        self,
        behaviour: str,
        timeout_s: float,
        table: StatusTable,
        host: Host,
        mandate: Mandate,
        now: float,
    ) -> None:
        super().__init__(host, mandate, now)
        self._behaviour = behaviour
        self._timeout_s = timeout_s
        self._table = table
        self._heard_at = dict.fromkeys(self.member_names, now)
        self._start_t: float | None = None
        self._next_plan_at = -math.inf
        self._ended_at = math.inf
        if not self.term:
            self._log("flock_start", f"loading {behaviour} on {', '.join(self.member_names)}")
        self._advance()

    def progress(self, skip_steps: int = 0) -> Run:
        return super().progress(skip_steps).model_copy(update={"results": self._table.results()})

    def wait_for_grants(self, until: float) -> None:
        """This task gives no grants, and robotd puts a behaviour below any kicker."""

    def _on_end(self) -> None:
        """The last heartbeats tell each member to stop its behaviour."""

    def _on_member_message(self, message: FlockMessage) -> None:
        if not isinstance(message, BehaviourStatus):
            return
        self._heard_at[message.src] = self.now
        if self._table.add(message) and message.phase is not Phase.LOADING and not self.outcome:
            self._log(message.phase, _describe(message))

    def _advance(self) -> None:
        if self._start_t is None:  # A coordinator that has been replaced may have named it.
            announced = (status.start_t for status in self._table.statuses.values())
            self._start_t = next((t for t in announced if t is not None), None)
        silent = [name for name, at in self._heard_at.items() if self.now - at > SILENT_AFTER_S]
        statuses = self._table.statuses.values()
        failures = [_describe(status) for status in statuses if status.phase is Phase.FAILED]
        if self.run_time > self._timeout_s:
            self.end(Outcome.FAILURE, f"not every member had finished after {self._timeout_s:g} s")
        elif self._start_t is None:
            self._prepare(failures, silent)
        elif all(self._table.phase(name) in ENDED or name in silent for name in self.member_names):
            self._conclude(failures)
        if self.now >= self._next_plan_at and not self.outcome:
            self._send_plan()

    def _prepare(self, failures: list[str], silent: list[str]) -> None:
        if failures:
            self.end(Outcome.FAILURE, f"not started, as {'; '.join(failures[:5])}")
        elif silent:
            why = "it is off, is in another run, or has a release without this task"
            self.end(Outcome.FAILURE, f"not started, as {silent[0]} does not answer: {why}")
        elif all(self._table.phase(name) is Phase.READY for name in self.member_names):
            self._start_t = self.run_time + COUNTDOWN_S
            self._next_plan_at = self.now
            self._log("countdown", f"starting in {COUNTDOWN_S:g} s")

    def _conclude(self, failures: list[str]) -> None:
        self._ended_at = min(self._ended_at, self.now)
        if self.term and self.now - self._ended_at < _SHARING_S:
            return
        names = self.member_names
        missing = [name for name in names if self._table.phase(name) not in ENDED]
        finished = len(names) - len(missing) - len(failures)
        remarks = [*failures, *(f"{name} went silent" for name in missing)]
        summary = f"{self._behaviour} finished on {finished} of {len(names)} members"
        succeeded = not failures and finished >= majority_of(len(names))
        outcome = Outcome.SUCCESS if succeeded else Outcome.FAILURE
        self.end(outcome, "; ".join([summary, *remarks[:5]]))

    def _send_plan(self) -> None:
        counting_down = self._start_t is not None and self.run_time < self._start_t
        period_s = _COUNTDOWN_REPEAT_S if counting_down else timing.HEARTBEAT_S
        self._next_plan_at = self.now + period_s
        self._publish(
            BehaviourPlan,
            node=self.host.node_id,
            behaviour=self._behaviour,
            members=self.member_names,
            timeout_s=self._timeout_s,
            start_t=self._start_t,
        )


def _describe(status: BehaviourStatus) -> str:
    verb = "has" if status.phase in ENDED else "is"
    return f"{status.src} {verb} {status.phase}" + (f": {status.detail}" if status.detail else "")
