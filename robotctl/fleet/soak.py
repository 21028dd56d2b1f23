"""Judges a robot after its update, for faults that come too late for the health gate."""

from dataclasses import dataclass

from protocols import update
from protocols.errors import RpcError
from protocols.health import Health
from robotctl.fleet.robot_updater import RECONNECT_S
from updater import faults

SILENCE_S = 30.0
"""How long one service may not answer. updaterd restarts itself soon after each update."""


@dataclass(frozen=True)
class SoakVerdict:
    failure: str | None = None
    """None if the soak has passed."""
    roll_back: bool = False


class Soak:
    """As at the health gate, a fault that the robot had `before` the update is excused."""

    def __init__(self, version: str, before: Health | RpcError, until: float) -> None:
        self._version = version
        self._until = until
        self._excused = frozenset({faults.ANY_DEGRADED})
        if isinstance(before, Health) and (before.healthy or before.degraded):
            self._excused = _degraded_parts(before)
        self._ticks = 0
        self._silent_services: list[str] = []
        self._silent_since = 0.0

    def judge(
        self, health: Health | RpcError, status: update.Status | RpcError, now: float
    ) -> SoakVerdict | None:
        """None while the soak goes on. It passes only when both services answer."""
        if isinstance(status, update.Status) and status.installed != self._version:
            return SoakVerdict(f"its release changed to {status.installed}")
        if isinstance(health, Health) and (fault := self._fault_in(health)):
            return SoakVerdict(fault, roll_back=True)
        answers = {"robotd": health, "updaterd": status}
        errors = {name: each for name, each in answers.items() if isinstance(each, RpcError)}
        if list(errors) != self._silent_services:
            self._silent_services = list(errors)
            self._silent_since = now
        if not errors:
            return SoakVerdict() if now >= self._until else None
        silent_s = now - self._silent_since
        message = next(iter(errors.values())).message
        # When neither answers, the link may be at fault, and no rollback could reach the robot.
        if len(errors) == 1 and silent_s >= SILENCE_S:
            return SoakVerdict(message, roll_back="updaterd" not in errors)
        if silent_s >= RECONNECT_S or now >= self._until + 2 * RECONNECT_S:
            return SoakVerdict(message)
        return None

    def _fault_in(self, health: Health) -> str | None:
        if not health.healthy and not health.degraded:
            return f"robotd became unhealthy: {health.reason}"
        parts = _degraded_parts(health)
        if parts and not faults.TrialFault("", parts).is_within(self._excused):
            return f"the robot became degraded: {health.reason}"
        if loop := health.control_loop:
            if loop.ticks < self._ticks:
                return "the control loop restarted"
            self._ticks = loop.ticks
        return None


def _degraded_parts(health: Health) -> frozenset[str]:
    return frozenset() if health.healthy else faults.degraded_parts(health, None)
