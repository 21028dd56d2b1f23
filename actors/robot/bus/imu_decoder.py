"""Decodes the IMU board's 12-byte block into the trunk's turn rate, gravity and orientation."""

from collections import deque
from math import hypot, sqrt

from actors.body.rotations import gravity_in, inverse, multiply, rotate
from protocols import dynamixel as dxl
from protocols.base_models import Quaternion, Vector
from protocols.health import ImuHealth

# Each of these is a number of samples.
READY_AFTER = 25
FROZEN_AFTER = 25
LOST_AFTER = 25
OVERDUE_AFTER = 250

_MAX_SQUARED_NORM = 1.02  # Half floats can round a unit vector to just over 1.
_NO_QUATERNION = bytes(6)


class ImuDecoder:
    def __init__(self, mount: Quaternion) -> None:
        self.mount = mount
        """The rotation that takes a vector from the sensor's axes to the trunk's."""
        self.gyro: Vector = (0.0, 0.0, 0.0)
        self.gravity: Vector = (0.0, 0.0, -1.0)
        self.quat: Quaternion = (1.0, 0.0, 0.0, 0.0)
        self._previous = b""
        self._valid = 0
        self._invalid_in_a_row = 0
        self._stale = 0
        self._stale_in_a_row = 0
        self.reset_filters()

    @property
    def frozen(self) -> bool:
        return self._stale_in_a_row >= FROZEN_AFTER

    @property
    def ready(self) -> bool:
        return self._valid >= READY_AFTER and not self.frozen

    @property
    def overdue(self) -> bool:
        """The IMU has sent no valid orientation for longer than it takes to start up."""
        return self._invalid_in_a_row >= OVERDUE_AFTER

    @property
    def health_key(self) -> object:
        """A value to compare between ticks, as a cheap test for a change in the IMU's health."""
        return self.ready, self.overdue, self._stale, self._stale_in_a_row

    def health(self, missing: bool) -> ImuHealth:
        return ImuHealth(
            ready=self.ready and not missing,
            stale_blocks=self._stale,
            consecutive_stale_blocks=self._stale_in_a_row,
            missing=missing or None,
        )

    def reset_filters(self) -> None:
        """Clear the median filters. Callers must do this after a gap in the samples."""
        self._recent_gyro = deque[Vector](maxlen=3)
        self._recent_gravity = deque[Vector](maxlen=3)

    def decode(self, block: bytes) -> None:
        if block == self._previous:
            self._stale += 1
            self._stale_in_a_row += 1
        else:
            self._stale_in_a_row = 0
        self._previous = block

        raw_x, raw_y, raw_z, x, y, z = dxl.IMU_MOTION.unpack(block)
        unit = dxl.GYRO_RAD_S_PER_COUNT
        gyro = rotate(self.mount, (raw_x * unit, raw_y * unit, raw_z * unit))
        self.gyro = _median_filter(self._recent_gyro, gyro)

        norm_squared = x * x + y * y + z * z
        in_range = norm_squared <= _MAX_SQUARED_NORM  # False for NaN too.
        if in_range and not block.endswith(_NO_QUATERNION):
            sensor = (sqrt(max(0.0, 1 - norm_squared)), x, y, z)
            self.quat = _normalised(multiply(sensor, inverse(self.mount)))
            self.gravity = _median_filter(self._recent_gravity, gravity_in(self.quat))
            self._valid += 1
            self._invalid_in_a_row = 0
        else:
            self._invalid_in_a_row += 1
            if self._invalid_in_a_row >= LOST_AFTER:
                self._valid = 0


def _median_filter(recent: deque[Vector], vector: Vector) -> Vector:
    """Add a vector, and return each axis's median of the last three. That removes lone spikes."""
    recent.extend([vector] if recent else [vector] * 3)
    a, b, c = recent
    return _median(a[0], b[0], c[0]), _median(a[1], b[1], c[1]), _median(a[2], b[2], c[2])


def _median(a: float, b: float, c: float) -> float:
    low, high = (a, b) if a < b else (b, a)
    return low if c < low else high if c > high else c


def _normalised(quat: Quaternion) -> Quaternion:
    w, x, y, z = quat
    norm = hypot(w, x, y, z)
    return w / norm, x / norm, y / norm, z / norm
