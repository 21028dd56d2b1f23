"""What can be made to go wrong on a simulated duck's servo bus. Joints go by name."""

from typing import Annotated, Literal

from pydantic import Field

from protocols.models import Params

Share = Annotated[float, Field(gt=0, le=1)]
Count = Annotated[int, Field(ge=1)]


class NoPower(Params):
    """Nothing answers and every joint goes limp. The servos boot afresh once this is cleared."""

    kind: Literal["no_power"] = "no_power"


class LostReads(Params):
    """The next `count` reads of the joints get no usable reply."""

    kind: Literal["lost_reads"] = "lost_reads"
    count: Count
    silent: bool = False
    """Leave not even a stray byte, so that the driver waits out the simulator's long time-out."""


class Silent(Params):
    """A joint's servo, or "imu", leaves this share of requests unanswered. It still obeys."""

    kind: Literal["silent"] = "silent"
    joint: str
    share: Share = 1.0


class Corrupt(Params):
    """This share of replies has a bit flipped or is cut short."""

    kind: Literal["corrupt"] = "corrupt"
    share: Share = 0.01


class HardwareError(Params):
    """Latched until the servo reboots. It cuts torque if the servo's shutdown mask says so."""

    kind: Literal["hardware_error"] = "hardware_error"
    joint: str
    cause: Literal["voltage", "heat", "shock", "overload"] = "overload"


class LostTorque(Params):
    """Torque goes off, with no error to say why."""

    kind: Literal["lost_torque"] = "lost_torque"
    joint: str


class BrownOut(Params):
    """A servo reboots unasked, and forgets its torque and gains."""

    kind: Literal["brown_out"] = "brown_out"
    joint: str


class FrozenImu(Params):
    """The IMU repeats its last sample this many times, or until cleared."""

    kind: Literal["frozen_imu"] = "frozen_imu"
    samples: Count | None = None


class FactoryServo(Params):
    """A joint's servo is swapped for one out of the box."""

    kind: Literal["factory_servo"] = "factory_servo"
    joint: str
    baud: Literal[57_600, 1_000_000] = 57_600


class OldFirmware(Params):
    """One servo, or all of them, ignores fast sync reads."""

    kind: Literal["old_firmware"] = "old_firmware"
    joint: str | None = None


class Volts(Params):
    """The battery's voltage. A full one latches every servo's voltage error."""

    kind: Literal["volts"] = "volts"
    volts: Annotated[float, Field(ge=1, le=20)]
    """For none at all, inject `no_power`."""


class Heat(Params):
    """The temperature of one servo, or of all."""

    kind: Literal["heat"] = "heat"
    joint: str | None = None
    celsius: Annotated[float, Field(ge=0, le=255)]


BusFault = (
    NoPower
    | LostReads
    | Silent
    | Corrupt
    | HardwareError
    | LostTorque
    | BrownOut
    | FrozenImu
    | FactoryServo
    | OldFirmware
    | Volts
    | Heat
)
"""Told apart by `kind`: as a member, annotate it with `Field(discriminator="kind")`."""
