"""What a policy is asked to do, and how much may be asked of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import Self

from protocols.models import Vector
from protocols.policy_manifest import SafeRange

MODEL_API = 2
"""The newest contract served: 1 is feed-forward, and 2 adds recurrent state."""

HeadAngles = tuple[float, float, float, float]


@dataclass(frozen=True)
class PolicyCommand:
    """Already clipped and smoothed."""

    twist: Vector = (0.0, 0.0, 0.0)
    head: HeadAngles = (0.0, 0.0, 0.0, 0.0)
    body: Vector = (0.0, 0.0, 0.0)
    """z, roll and pitch."""


@dataclass(frozen=True)
class Envelope:
    """The commands that the loaded gaits are safe with. Clip to it before smoothing."""

    twist_low: Vector = (-inf, -inf, -inf)
    twist_high: Vector = (inf, inf, inf)
    head_low: HeadAngles = (-inf, -inf, -inf, -inf)
    head_high: HeadAngles = (inf, inf, inf, inf)
    head_slew: float | None = None
    """In rad/s."""
    poses: bool = True
    """Whether the gaits follow `PolicyCommand.body`."""

    @classmethod
    def within(cls, ranges: Iterable[SafeRange]) -> Self:
        """What all of these allow."""
        every = [SafeRange(), *ranges]

        def bounds(*names: str) -> tuple[list[float], list[float]]:
            spans = [[getattr(each, name) or (-inf, inf) for each in every] for name in names]
            return (
                [max(low for low, _ in span) for span in spans],
                [min(high for _, high in span) for span in spans],
            )

        low, high = bounds("vx", "vy", "vyaw", "neck_pitch", "head_pitch", "head_yaw", "head_roll")
        return cls(
            twist_low=(low[0], low[1], low[2]),
            twist_high=(high[0], high[1], high[2]),
            head_low=(low[3], low[4], low[5], low[6]),
            head_high=(high[3], high[4], high[5], high[6]),
            head_slew=min((each.head_slew for each in every if each.head_slew), default=None),
            poses=all(each.poses for each in every),
        )
