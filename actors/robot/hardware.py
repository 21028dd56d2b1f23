"""What the control loop knows of the servos and the IMU, whatever is on the other end."""

from dataclasses import dataclass, field
from typing import Protocol

from actors.body.joints import Angles
from protocols.health import BusHealth, Fault, ImuHealth
from protocols.models import Quaternion, Vector

BRIDGED_READS = 3
"""So many lost reads in a row are bridged on the last sample."""


@dataclass(frozen=True)
class BusSample:
    """One whole, checked read of the bus, in the trunk frame."""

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
    """The slow facts. The driver makes a new one only when something in it has changed."""

    volts: float | None = None
    temps_c: tuple[float, ...] | None = None
    torque_on: bool | None = None
    """Whether every servo has torque, as last read or written."""
    imu_model: int | None = None
    bus: BusHealth = field(default_factory=BusHealth)
    imu: ImuHealth | None = None
    faults: tuple[Fault, ...] = ()

    @property
    def disabling_fault(self) -> Fault | None:
        return next((fault for fault in self.faults if fault.disabling), None)


class Hardware(Protocol):
    """No call raises, and none takes much longer than the bus time-out."""

    @property
    def condition(self) -> BusStatus: ...

    def read(self, now: float) -> BusSample | None:
        """This tick's sample, or None. While the bus is not up, a step towards bringing it up."""

    def write(self, drive: Drive, now: float) -> None:
        """Send the targets, any change of gain or torque, and then whatever upkeep is due."""

    def reboot(self, servo_ids: tuple[int, ...]) -> None:
        """Reboot these servos, which come back without torque."""

    def close(self) -> None: ...
