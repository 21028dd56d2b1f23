"""What can fail a trial, named by part so that two releases' faults can be compared.

A part is a systemd unit, HOOK, HEALTH, or a piece of hardware or set-up that degrades the robot.
Reasons are not compared, because they hold counts and each release words them differently.
"""

from collections.abc import Collection
from dataclasses import dataclass

from protocols import robot
from protocols.health import Health

HOOK = "hooks/postinstall"
HEALTH = "health"
"""The health probe fails, or robotd does not even start."""
_DEGRADED = "degraded: "
ANY_DEGRADED = f"{_DEGRADED}*"
"""As an excused part, this stands for all hardware and set-up."""


@dataclass(frozen=True)
class TrialFault:
    reason: str
    parts: frozenset[str] = frozenset()
    """What failed. It is empty if no part can be named, and then the fault is never excused."""
    blameless: bool = False
    """The cause is known to lie outside the release, as a full disk does."""

    def is_within(self, parts: Collection[str]) -> bool:
        """Whether every part that failed is among `parts`."""
        others = self.parts.difference(parts)
        if ANY_DEGRADED in parts:
            others = frozenset(part for part in others if not is_degraded(part))
        return bool(self.parts) and not others


def is_degraded(part: str) -> bool:
    return part.startswith(_DEGRADED)


def unit_part(unit: str) -> str:
    return HEALTH if unit == "robotd.service" else unit


def degraded_parts(health: Health, policies: robot.Policies | None) -> frozenset[str]:
    """What a degraded robot lacks. An overheated servo is left out, as heat never fails a trial.

    This goes by words, because the first release's faults have no codes.
    """
    faults = [fault for fault in health.faults or () if fault.disabling]
    parts = {fault.part for fault in faults if "overheating" not in fault.cause}
    if policies:
        parts.update(f"the {slot.slot} policy" for slot in policies.slots if slot.error)
    if not faults:  # A bus that has only begun to fail has no fault yet.
        parts.add("the servo bus" if " bus " in (health.reason or "") else "the set-up")
    return frozenset(_DEGRADED + part for part in parts)
