"""Keeps a robot out of a run during which it was stopped, even if flockd missed that or restarted.

robotd reports the time of its latest stop, and this class remembers under `/run` when each run
began. It does not use the state disk. `now` is the monotonic clock, which robotd uses too.
"""

import logging

from actors.flock.member import Member
from ducklib.files import read_record
from ducklib.runtime_file import RuntimeFile
from protocols.file_parsing import DocumentError
from protocols.flock_runtime_record import JoinedRun, OwnRun, RunsRecord, Withdrawal
from protocols.services import FLOCKD, Layout
from protocols.state import State

RUNS_KEPT = 16
MIN_DELAY_S = 0.1
"""A shorter delay of a run's announcement cannot be told from the error of the flock's clocks."""

log = logging.getLogger(__name__)


class RejoinGuard:
    def __init__(self, layout: Layout, now: float) -> None:
        self._file = RuntimeFile(layout.runtime(FLOCKD.name) / "runs.json")
        self._member: Member | None = None
        try:
            record = read_record(RunsRecord, self._file.path) or RunsRecord()
        except DocumentError as error:
            log.error("staying out of any run that is under way: %s", error)
            record = RunsRecord(withdrawal=Withdrawal(at=now, reason="has lost its record of runs"))
        self._runs = {run.task_id: run for run in record.runs}
        self.own_runs = record.own_runs
        self._withdrawal = record.withdrawal
        # A simulator's folder can outlive the boot whose clock gave this time.
        if self._withdrawal and self._withdrawal.at > now:
            self._withdrawal = None

    def on_member(self, member: Member | None, now: float) -> None:
        """Call this whenever the node may have joined a run."""
        if member is None or member is self._member:
            return
        self._member = member
        if member.task_id not in self._runs:
            # Our coordinator repeats its announcement, with the run's age. quackd's does not.
            age_s = max(0.0, member.run_time) if member.fenced else 0.0
            self._remember(JoinedRun(task_id=member.task_id, began_at=now - age_s))
        self._apply_withdrawal(member)

    def on_state(self, member: Member, state: State) -> None:
        run = self._runs[member.task_id]
        first_state_ns = run.first_state_ns
        if first_state_ns is None:
            first_state_ns = state.t_ns
            # A flockd that was frozen read the announcement late. Later messages show by how much.
            delay_s = member.announcement_delay_s
            began_at = run.began_at - delay_s if delay_s > MIN_DELAY_S else run.began_at
            run = JoinedRun(task_id=run.task_id, began_at=began_at, first_state_ns=first_state_ns)
            self._remember(run)
            self._apply_withdrawal(member)
        if (stop := state.last_stop) and stop.t_ns > min(run.began_at * 1e9, first_state_ns):
            member.withdraw(f"has left the run: stopped by {stop.by}")

    def on_withdrawn(self, reason: str, now: float) -> None:
        """Stay out of any run that has begun, including one that flockd has not heard of yet."""
        self._withdrawal = Withdrawal(at=now, reason=reason)
        self._save()

    def on_own_runs(self, runs: tuple[OwnRun, ...]) -> None:
        if runs != self.own_runs:
            self.own_runs = runs
            self._save()

    def _apply_withdrawal(self, member: Member) -> None:
        if self._withdrawal and self._withdrawal.at > self._runs[member.task_id].began_at:
            member.withdraw(self._withdrawal.reason)

    def _remember(self, run: JoinedRun) -> None:
        self._runs[run.task_id] = run
        self._runs = dict(list(self._runs.items())[-RUNS_KEPT:])
        self._save()

    def _save(self) -> None:
        runs = tuple(self._runs.values())
        self._file.write(RunsRecord(runs=runs, withdrawal=self._withdrawal, own_runs=self.own_runs))
