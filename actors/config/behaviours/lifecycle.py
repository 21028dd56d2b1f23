"""One behaviour's state, and what becomes of it when its process ends. It does no I/O."""

from dataclasses import dataclass, field

from pydantic import JsonValue

from ducklib.backoff import Backoff
from protocols.behaviour import Behaviour, Ending, Fail, FlockStart, Permission, State
from protocols.behaviour_records import InstalledRecord, StatusRecord

MAX_CRASHES = 3
CRASH_RESET_S = 60.0
"""A crash after running for this long counts as the first in a row."""
RESUME_DELAY_S = 3.0
"""An interrupted behaviour starts again once the robot has been free for this long. The delay
doubles with each interruption in a row, such as by a limit that still holds."""
LONGEST_RESUME_DELAY_S = 60.0
RESUME_RESET_S = 10.0
"""An interruption after running for this long counts as the first in a row."""
CRASH_DELAY_S = 1.0
"""A crashed behaviour starts again once the robot has been free for this long."""
LONGEST_CRASH_DELAY_S = 10.0
"""A crashed behaviour starts again after this long, even if the robot is not free."""


@dataclass
class Lifecycle:
    name: str
    record: InstalledRecord | None
    """None if the record on the disk is damaged."""
    state: State = State.STOPPED
    failure: Fail | None = None
    reason: str | None = None
    crashes: int = 0
    result: JsonValue = None
    started_ns: int = 0
    """When someone started it. A person's stop after that suspends it."""
    run_id: str | None = None
    flock_run: FlockStart | None = None
    """The latest request of the flock run that it is in."""
    flock_asked_at: float = 0.0
    unsaved_warning: str | None = None
    """Set while `record` has a change that the disk lacks."""
    resume_delay_s: float = 0.0
    _backoff: Backoff = field(
        default_factory=lambda: Backoff(RESUME_DELAY_S, LONGEST_RESUME_DELAY_S)
    )

    def has(self, permission: Permission) -> bool:
        return self.record is not None and permission in self.record.permissions

    def status(self) -> Behaviour:
        return Behaviour(
            name=self.name,
            state=self.state,
            enabled=bool(self.record and self.record.enabled),
            permissions=tuple(each for each in Permission if self.has(each)),
            cause=self.failure.cause if self.failure else None,
            reason=self.reason,
            crashes=self.crashes,
            run_id=self.run_id,
            result=self.result,
            warning=self.unsaved_warning,
        )

    def restore(self, saved: StatusRecord) -> None:
        """Continue from an earlier configd, whose processes have ended."""
        status = saved.status
        self.state = status.state
        self.reason = status.reason
        self.crashes = status.crashes
        self.result = status.result
        self.run_id = status.run_id
        self.started_ns = saved.started_ns
        if status.cause:
            self.failure = Fail(cause=Ending(status.cause), reason="")
        if status.run_id and status.state.is_active:
            self.end(State.STOPPED, "configd restarted during the flock's run")

    def start(self, started_ns: int, flock_run: FlockStart | None = None) -> None:
        self.started_ns = started_ns
        self.flock_run = flock_run
        self.run_id = flock_run.run_id if flock_run else None
        self.crashes = 0
        self._backoff.reset()
        self.result = None
        self.on_launch()

    def end(self, state: State, reason: str | None = None) -> None:
        self.state = state
        self.reason = reason
        self.failure = None
        self.flock_run = None

    def on_launch(self) -> None:
        self.state = State.STARTING
        self.failure = None
        self.reason = None

    def on_exit(self, failure: Fail | None, ran_s: float) -> None:
        """`failure` comes from the host. One that the program itself reported is preferred."""
        failure = self.failure or failure
        if failure is None:
            self.end(State.FINISHED)
            return
        if failure.cause is Ending.INTERRUPTED:
            if ran_s >= RESUME_RESET_S:
                self._backoff.reset()
            self.resume_delay_s = self._backoff.next_delay_s()
        else:
            self.crashes = 1 if ran_s > CRASH_RESET_S else self.crashes + 1
        is_temporary = failure.cause in (Ending.CRASHED, Ending.INTERRUPTED)
        will_restart = is_temporary and self.crashes < MAX_CRASHES and self.flock_run is None
        self.end(State.WAITING if will_restart else State.FAILED, failure.reason)
        self.failure = failure

    def may_restart(self, waited_s: float, robot_free_s: float) -> bool:
        if self.failure and self.failure.cause is Ending.INTERRUPTED:
            return robot_free_s >= self.resume_delay_s
        return robot_free_s >= CRASH_DELAY_S or waited_s >= LONGEST_CRASH_DELAY_S
