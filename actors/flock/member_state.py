"""What the coordinator knows of one member."""

import math
from dataclasses import dataclass

from protocols.flock_messages import Role, RoleAssignment, Wedge


@dataclass
class MemberState:
    name: str
    wedge: Wedge
    heard_at: float
    order: RoleAssignment | None = None
    sent_at: float = -math.inf
    answered: bool = False
    """Its answer to this order has been dealt with."""
    in_run: bool = False
    """It has shown that it has the task."""
    node: str | None = None
    """None for a member of quackd's, which sends no presence and cannot be fenced."""
    latest: float = -math.inf
    """The stamp of its newest presence or, for quackd's, the time of its newest answer."""
    out: str | None = None
    """Why it cannot take part now."""
    for_good: bool = False
    bids_from: float = -math.inf

    @property
    def duty(self) -> Role | None:
        return self.order.role if self.order else None

    @property
    def epoch(self) -> int:
        return self.order.seq if self.order else 0
