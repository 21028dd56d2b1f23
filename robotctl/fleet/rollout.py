"""Updates robots one at a time. The first is soaked, and the first failure stops the rest."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

from protocols import update
from protocols.errors import RpcError, UnreachableError
from protocols.health import Health
from protocols.release import DAEMON, is_older
from robotctl.fleet.robot_updater import POLL_S, Clock, RobotUpdater
from robotctl.fleet.soak import Soak

T = TypeVar("T")


class State(StrEnum):
    NOT_STARTED = "not_started"
    SKIPPED = "skipped"
    UP_TO_DATE = "up_to_date"
    UPDATED = "updated"
    ROLLED_BACK = "rolled_back"
    FAILED = "failed"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class RobotResult:
    state: State
    version: str | None
    """The live release, if it is known."""
    detail: str | None = None

    @property
    def is_done(self) -> bool:
        return self.state in (State.SKIPPED, State.UP_TO_DATE, State.UPDATED)


@dataclass(frozen=True)
class RolloutPlan:
    version: str | None = None
    """None is the newest that the first robot's source has."""
    staging: bool = False
    soak_s: float = 60.0
    interrupt_sessions: bool = False


class Rollout:
    """`results` is kept up to date, so it can be shown after an interruption too."""

    def __init__(
        self,
        plan: RolloutPlan,
        robots: Mapping[str, tuple[RobotUpdater, update.Status]],
        clock: Clock,
    ) -> None:
        self._plan = plan
        self._updaters = {name: updater for name, (updater, _) in robots.items()}
        self._clock = clock
        self._soaked_version: str | None = None
        self.results = {
            name: RobotResult(State.NOT_STARTED, status.installed)
            for name, (_, status) in robots.items()
        }

    def run(self) -> bool:
        """Goes through the robots in their order. Returns whether all are done."""
        for name, updater in self._updaters.items():
            try:
                self.results[name] = self._update(name, updater)
            except UnreachableError as error:
                self.results[name] = RobotResult(State.UNKNOWN, None, error.message)
            except RpcError as error:
                self.results[name] = RobotResult(
                    State.FAILED, _live_version(updater), error.message
                )
            if not self.results[name].is_done:
                return False
        return True

    def _update(self, name: str, updater: RobotUpdater) -> RobotResult:
        status = updater.wait_for_status()
        if reason := self._why_skip(status):
            return RobotResult(State.SKIPPED, status.installed, reason)
        health_before = _result_or_error(updater.health)
        self.results[name] = RobotResult(State.UNKNOWN, None, "its run finishes by itself")
        match outcome := updater.run(update.APPLY, self._apply_params()):
            case update.AlreadyCurrent():
                return RobotResult(State.UP_TO_DATE, outcome.version)
            case update.RolledBack():
                return RobotResult(State.ROLLED_BACK, outcome.reverted_to, update.describe(outcome))
            case update.Applied():
                if self._soaked_version is None:
                    self.results[name] = RobotResult(State.UPDATED, outcome.to, "but not soaked")
                    if failure := self._soak(name, outcome, health_before):
                        return failure
                    self._soaked_version = outcome.to
                return RobotResult(State.UPDATED, outcome.to, update.describe(outcome))
        return RobotResult(State.FAILED, _live_version(updater), update.describe(outcome))

    def _why_skip(self, status: update.Status) -> str | None:
        if status.pinned:
            return f"it is pinned to {status.pinned}"
        soaked = self._soaked_version
        if soaked and not self._plan.version and is_older(soaked, status.installed):
            return f"it has a newer release than {soaked}"
        return None

    def _apply_params(self) -> update.Apply:
        """Later robots get exactly the soaked version, as a newer one may appear meanwhile."""
        version = self._soaked_version or self._plan.version
        options = update.ApplyOptions(interrupt_sessions=self._plan.interrupt_sessions)
        target = update.target_of(version, staging=self._plan.staging)
        return update.Apply(component=DAEMON, target=target, options=options)

    def _soak(
        self, name: str, applied: update.Applied, before: Health | RpcError
    ) -> RobotResult | None:
        """Watch an updated robot for `soak_s`. Returns None if it passes."""
        updater = self._updaters[name]
        updater.report(f"{applied.to} passed the health gate: soaking for {self._plan.soak_s:g} s")
        soak = Soak(applied.to, before, self._clock.now() + self._plan.soak_s)
        while not (
            verdict := soak.judge(
                _result_or_error(updater.health),
                _result_or_error(updater.status),
                self._clock.now(),
            )
        ):
            self._clock.sleep(POLL_S)
        if verdict.failure is None:
            return None
        failure = f"{applied.to} did not pass the soak: {verdict.failure}"
        if not verdict.roll_back or applied.from_ is None:
            live = _live_version(updater)
            return RobotResult(State.FAILED if live else State.UNKNOWN, live, failure)
        updater.report(f"{failure}; going back to {applied.from_}")
        self.results[name] = RobotResult(State.UNKNOWN, None, f"{failure}; it was going back")
        return _go_back(updater, applied.from_, failure)


def _go_back(updater: RobotUpdater, version: str, failure: str) -> RobotResult:
    try:
        outcome = updater.run(update.SELECT, update.Select(component=DAEMON, version=version))
        if isinstance(outcome, update.Applied | update.AlreadyCurrent):
            return RobotResult(State.ROLLED_BACK, version, failure)
        cause = update.describe(outcome)
    except RpcError as error:
        cause = error.message
    live = _live_version(updater)
    detail = f"{failure}; going back to {version} failed: {cause}"
    return RobotResult(State.FAILED if live else State.UNKNOWN, live, detail)


def _live_version(updater: RobotUpdater) -> str | None:
    """None during a run too, as that may still change the release."""
    with contextlib.suppress(RpcError):
        if (status := updater.status()).phase is update.Phase.IDLE:
            return status.installed
    return None


def _result_or_error(ask: Callable[[], T]) -> T | RpcError:
    try:
        return ask()
    except RpcError as error:
        return error
