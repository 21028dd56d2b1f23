"""A gait's dead band, which a policy's manifest declares and robotd reports."""

import math

from protocols.base_models import Positive, Section, Vector


class DeadBand(Section):
    """The commands that are too slow for a gait to act on."""

    starts_at: Positive
    """A standing robot needs this speed, in m/s."""
    stops_below: Positive
    """A walking robot stops below this speed."""
    turn_starts_at: Positive
    """A turn on the spot needs this rate, in rad/s."""

    def acts_on(self, twist: Vector, *, walking: bool) -> bool:
        vx, vy, vyaw = twist
        speed = math.hypot(vx, vy, vyaw * self.starts_at / self.turn_starts_at)
        return speed >= (self.stops_below if walking else self.starts_at) - 1e-6

    def __str__(self) -> str:
        return (
            f"this gait does not start below {self.starts_at:g} m/s or "
            f"{self.turn_starts_at:g} rad/s, and stops below {self.stops_below:g} m/s"
        )
