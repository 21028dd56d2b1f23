"""The data that passes between the control loop and the servo bus driver."""

from dataclasses import dataclass, field

from actors.body.joints import Angles
from protocols.base_models import Quaternion, Vector
from protocols.health import BusHealth, Fault, ImuHealth

BRIDGED_READS = 3
"""The controller reuses the last sample for up to this many failed reads in a row."""


@dataclass(frozen=True)
class BusSample:
    """One complete read of every servo and the IMU. Vectors are in the trunk frame."""

    positions: tuple[float, ...]
    velocities: tuple[float, ...]
    currents_ma: tuple[float, ...]
    gyro: Vector
    gravity: Vector
    quat: Quaternion
    imu_ready: bool


@dataclass(frozen=True)
class Drive:
    """What the servos should do until the next tick."""

    targets: Angles
    gain: int
    torque: bool | None
    """None leaves torque as it was found, so that a restart never moves the robot."""


@dataclass(frozen=True)
class BusStatus:
    """The slowly changing state of the bus. The driver makes a new instance only on a change."""

    volts: float | None = None
    temps_c: tuple[float | None, ...] | None = None
    """Each servo's latest temperature, or None for one that has never given it."""
    torque_on: bool | None = None
    """Whether every servo has torque, as last read or written."""
    imu_model: int | None = None
    bus: BusHealth = field(default_factory=BusHealth)
    imu: ImuHealth | None = None
    faults: tuple[Fault, ...] = ()
    all_limp: bool = False
    """Whether every servo has reported that its torque is off."""

    @property
    def disabling_fault(self) -> Fault | None:
        for fault in self.faults:
            if fault.disabling:
                return fault
        return None
