"""Changes one robot's release, and learns how the run ended even if the link drops during it."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from protocols import robot, update
from protocols.errors import Code, RpcError, UnreachableError
from protocols.health import Health
from protocols.method import Method, P, R
from protocols.release import DAEMON
from protocols.services import ROBOTD, UPDATERD
from robotctl.address import Address

POLL_S = 1.0
RECONNECT_S = 120.0
"""How long a robot may be out of contact before its state is reported as unknown."""
NOT_BEGUN_S = 10.0
"""An updaterd that stays idle this long, with no new history, never got the call."""


@dataclass(frozen=True)
class Clock:
    now: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep


class RobotCaller(Protocol):
    def call(self, method: Method[P, R], params: P | None = None) -> R: ...


@dataclass(frozen=True)
class AddressCaller:
    """Each call has a new connection, because an update restarts the services."""

    address: Address
    on_progress: Callable[[update.Progress], None]

    def call(self, method: Method[P, R], params: P | None = None) -> R:
        with self.address.dial(method.service or ROBOTD) as connection:
            if method.service == UPDATERD:
                connection.on(update.PROGRESS, self.on_progress)
            timeout_s = min(method.timeout_s, update.PROGRESS_TIMEOUT_S)
            return connection.call(method, params, timeout_s=timeout_s)


class RobotUpdater:
    def __init__(self, caller: RobotCaller, clock: Clock, report: Callable[[str], None]) -> None:
        self.report = report
        """Tells the user about this robot."""
        self._caller = caller
        self._clock = clock

    def status(self) -> update.Status:
        for status in self._caller.call(update.STATUS):
            if status.component == DAEMON:
                return status
        raise RpcError(Code.UNKNOWN_COMPONENT, f'its updater.toml has no component "{DAEMON}"')

    def health(self) -> Health:
        return self._caller.call(robot.HEALTH)

    def wait_for_status(self) -> update.Status:
        """Raises UnreachableError after RECONNECT_S."""
        deadline = self._clock.now() + RECONNECT_S
        while self._clock.now() < deadline:
            with contextlib.suppress(UnreachableError):
                return self.status()
            self._clock.sleep(POLL_S)
        return self.status()

    def run(self, method: Method[P, update.Outcome], params: P) -> update.Outcome:
        """Raises UnreachableError only if the outcome is unknown. The call is never repeated."""
        before = self.wait_for_status()
        try:
            return self._caller.call(method, params)
        except UnreachableError as error:
            self.report(f"{error.message}; reconnecting, as a run finishes by itself")
            return self._outcome_since(before, error)

    def _outcome_since(self, before: update.Status, lost: RpcError) -> update.Outcome:
        """Poll updaterd until its history has a newer entry than in `before`."""
        busy_at = self._clock.now()
        phase_seen = None
        phase_seen_at = busy_at
        while True:
            asked_at = self._clock.now()
            status = self.wait_for_status()
            now = self._clock.now()
            was_out_of_contact = now - asked_at > NOT_BEGUN_S / 2
            if status.phase is not update.Phase.IDLE or was_out_of_contact:
                busy_at = now
            if status.phase is not phase_seen:
                phase_seen = status.phase
                phase_seen_at = now
            entry = status.last_attempt
            if status.phase is update.Phase.IDLE and entry and entry != before.last_attempt:
                return _outcome_of(entry, status.installed)
            if now - busy_at >= NOT_BEGUN_S:
                raise RpcError(Code.INTERNAL, f"no run began: {lost.message}")
            if now - phase_seen_at >= update.APPLY.timeout_s:
                raise UnreachableError(Code.INTERNAL, f"its run is stuck at {status.phase}")
            self._clock.sleep(POLL_S)


def _outcome_of(entry: update.Entry, live: str | None) -> update.Outcome:
    reason = entry.outcome.reason or "no reason was recorded"
    if entry.outcome.kind == "success" and entry.to:
        return update.Applied(from_=entry.from_, to=entry.to)
    if entry.outcome.kind == "rolled_back" and entry.to:
        return update.RolledBack(attempted=entry.to, reverted_to=live, reason=reason)
    raise RpcError(Code.INTERNAL, reason)
