"""The direction in which each zone of the depth sensor's grid measures."""

from math import hypot, radians, tan

from protocols import tof
from protocols.base_models import Vector


def _beam(zone: int) -> Vector:
    down, right = (
        tan(radians((index + 0.5) / tof.SIDE - 0.5) * tof.FIELD_DEG)
        for index in divmod(zone, tof.SIDE)
    )
    length = hypot(right, down, 1.0)
    return right / length, down / length, 1.0 / length


BEAMS = tuple(map(_beam, range(tof.ZONES)))
"""One unit vector for each zone, row by row, in the sensor's axes: x right, y down, z ahead."""
