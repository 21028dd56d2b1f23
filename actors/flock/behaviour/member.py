"""This robot's part in a `behaviour` run: it asks configd for the program, and reports on it."""

import copy
import math
from dataclasses import dataclass

from actors.flock.behaviour.coordinator import BehaviourCoordinator
from actors.flock.behaviour.status_table import ENDED, StatusTable
from actors.flock.coordinator import Host, Mandate
from actors.flock.member import Member
from protocols.behaviour import Behaviour, State
from protocols.flock import MemberResult
from protocols.flock_messages import MAX_TEXT, BehaviourPlan, BehaviourStatus, FlockMessage, Phase

RELEASE_AHEAD_S = 0.4
"""configd is given the instant this late, so that a difference in the clocks' rates adds little."""
MAX_LATENESS_S = 0.5
"""A member that learns of the instant more than this long after it does not start at all."""
_PHASES = {
    State.STARTING: Phase.LOADING,
    State.READY: Phase.READY,
    State.RUNNING: Phase.RUNNING,
    State.FINISHED: Phase.FINISHED,
}


@dataclass(frozen=True)
class RunRequest:
    """Asks configd to run a behaviour, or to go on running it."""

    name: str
    run_id: str
    index: int
    count: int
    run_age_s: float
    starts_in_s: float | None


class BehaviourMember(Member):
    def __init__(self, host: Host, plan: BehaviourPlan, now: float) -> None:
        super().__init__(host, plan, plan.timeout_s, now)
        self.phase = Phase.LOADING
        self._plan = plan
        self._start_t = plan.start_t
        self._released = False
        self._detail = ""
        self._behaviour: Behaviour | None = None
        self._table = StatusTable(plan.members)

    @property
    def results(self) -> tuple[MemberResult, ...]:
        return self._table.results()

    def describe(self) -> str:
        detail = f": {self._detail}" if self._detail else ""
        return f"behaviour {self._plan.behaviour}, {self.phase}{detail}"

    def make_coordinator(self, mandate: Mandate, now: float) -> BehaviourCoordinator:
        table = copy.deepcopy(self._table)
        plan = self._plan
        return BehaviourCoordinator(plan.behaviour, plan.timeout_s, table, self.host, mandate, now)

    def on_answer(self, behaviour: Behaviour) -> None:
        self._behaviour = behaviour
        if behaviour.state in _PHASES:
            self._enter(_PHASES[behaviour.state])
        else:
            self.fail(behaviour.reason or f"it is {behaviour.state}")

    def fail(self, reason: str) -> None:
        self._enter(Phase.FAILED, reason[:MAX_TEXT])

    def _enter(self, phase: Phase, detail: str = "") -> None:
        if self.phase not in ENDED and phase is not self.phase:
            self.phase = phase
            self._detail = detail
            self._next_status_at = -math.inf

    def _on_task_message(self, message: FlockMessage, now: float) -> None:
        if isinstance(message, BehaviourStatus):
            self._table.add(message)
        if isinstance(message, BehaviourStatus | BehaviourPlan) and self._start_t is None:
            self._start_t = message.start_t

    def _act(self, *, duplicate_name: bool) -> RunRequest | None:
        if self.withdrawn or duplicate_name:
            self.fail(f"it {self.withdrawn or 'shares its name with another robot'}")
        starts_in_s = math.inf if self._start_t is None else self._start_t - self.run_time
        if self.phase is Phase.READY and not self._released and starts_in_s <= RELEASE_AHEAD_S:
            self._released = starts_in_s >= -MAX_LATENESS_S
            if not self._released:
                self.fail(f"it learnt of the start {-starts_in_s:.1f} s late")
        if self.finished or self.phase in ENDED:
            return None
        return RunRequest(
            self._plan.behaviour,
            self.task_id,
            self.member_names.index(self.host.name),
            len(self.member_names),
            self.run_time,
            starts_in_s if self._released else None,
        )

    def _send_status(self) -> None:
        self._send_presence()
        self._publish(
            BehaviourStatus,
            node=self.host.node_id,
            phase=self.phase,
            detail=self._detail,
            result=self._behaviour.result if self._behaviour else None,
            start_t=self._start_t,
        )
