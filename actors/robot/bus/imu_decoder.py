"""From the IMU board's twelve bytes to the trunk's turn rate, gravity and orientation."""

from collections import deque
from math import hypot, sqrt

from protocols import dynamixel as dxl
from protocols.health import ImuHealth
from protocols.models import Quaternion, Vector

READY_AFTER = 25
FROZEN_AFTER = 25
LOST_AFTER = 25
OVERDUE_AFTER = 250
_MAX_SQUARE = 1.02  # Half floats can round a unit vector to just over 1.
_NO_QUATERNION = bytes(6)


class _Median:
    """Of the last three vectors, axis by axis, which removes a lone spike."""

    def __init__(self) -> None:
        self._recent: deque[Vector] = deque(maxlen=3)

    def filter(self, vector: Vector) -> Vector:
        self._recent.extend([vector] if self._recent else [vector] * 3)
        x, y, z = (sorted(axis)[1] for axis in zip(*self._recent, strict=True))
        return x, y, z


class ImuDecoder:
    def __init__(self) -> None:
        self.gyro: Vector = (0.0, 0.0, 0.0)
        self.gravity: Vector = (0.0, 0.0, -1.0)
        self.quat: Quaternion = (1.0, 0.0, 0.0, 0.0)
        self._previous = b""
        self._good = self._bad_run = self._stale = self._stale_run = 0
        self.forget()

    @property
    def frozen(self) -> bool:
        return self._stale_run >= FROZEN_AFTER

    @property
    def ready(self) -> bool:
        return self._good >= READY_AFTER and not self.frozen

    @property
    def overdue(self) -> bool:
        """It has gone without an orientation for longer than starting up takes."""
        return self._bad_run >= OVERDUE_AFTER

    @property
    def signs(self) -> object:
        """Changes whenever its health does."""
        return self.ready, self.overdue, self._stale, self._stale_run

    def health(self, missing: bool) -> ImuHealth:
        return ImuHealth(
            ready=self.ready and not missing,
            stale_blocks=self._stale,
            consecutive_stale_blocks=self._stale_run,
            missing=missing or None,
        )

    def forget(self) -> None:
        """After a gap, the samples from before it must not outvote the next one."""
        self._gyro, self._gravity = _Median(), _Median()

    def decode(self, block: bytes) -> None:
        repeated = block == self._previous
        self._previous = block
        self._stale += repeated
        self._stale_run = self._stale_run + 1 if repeated else 0

        raw_x, raw_y, raw_z, x, y, z = dxl.IMU_MOTION.unpack(block)
        unit = dxl.GYRO_RAD_S_PER_COUNT
        self.gyro = self._gyro.filter((raw_z * unit, raw_y * unit, -raw_x * unit))

        square = x * x + y * y + z * z
        if square <= _MAX_SQUARE and not block.endswith(_NO_QUATERNION):  # NaN fails too.
            self.quat = _trunk((sqrt(max(0.0, 1 - square)), x, y, z))
            self.gravity = self._gravity.filter(_down(self.quat))
            self._good += 1
            self._bad_run = 0
        else:
            self._bad_run += 1
            if self._bad_run >= LOST_AFTER:
                self._good = 0


def _trunk(sensor: Quaternion) -> Quaternion:
    """sensor * inverse(IMU_MOUNT), normalised."""
    w, x, y, z = sensor
    w, x, y, z = w + y, x + z, y - w, z - x
    norm = hypot(w, x, y, z)
    return w / norm, x / norm, y / norm, z / norm


def _down(trunk: Quaternion) -> Vector:
    w, x, y, z = trunk
    return 2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1
