"""Points and poses on the floor, in metres and radians. Positive angles are to the left."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Point:
    x: float = 0.0
    y: float = 0.0

    def __add__(self, other: "Point") -> "Point":
        return Point(self.x + other.x, self.y + other.y)

    def __sub__(self, other: "Point") -> "Point":
        return Point(self.x - other.x, self.y - other.y)

    @property
    def length(self) -> float:
        return math.hypot(self.x, self.y)

    @property
    def bearing(self) -> float:
        return math.atan2(self.y, self.x)

    def scaled(self, factor: float) -> "Point":
        return Point(self.x * factor, self.y * factor)

    def rotated(self, angle: float) -> "Point":
        cos, sin = math.cos(angle), math.sin(angle)
        return Point(self.x * cos - self.y * sin, self.x * sin + self.y * cos)

    def rounded(self) -> tuple[float, float]:
        """The coordinates to the nearest millimetre, as messages carry them."""
        return round(self.x, 3), round(self.y, 3)


@dataclass(frozen=True)
class PlanarPose:
    """The origin and heading of a local frame, measured in a parent frame."""

    position: Point = Point()
    yaw: float = 0.0

    def to_parent(self, point: Point) -> Point:
        return self.position + point.rotated(self.yaw)

    def to_local(self, point: Point) -> Point:
        return (point - self.position).rotated(-self.yaw)

    def towards(self, other: "PlanarPose", fraction: float) -> "PlanarPose":
        position = self.position + (other.position - self.position).scaled(fraction)
        return PlanarPose(position, self.yaw + (other.yaw - self.yaw) * fraction)
