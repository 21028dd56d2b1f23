"""The faults that can be injected into a simulated duck's servo bus. `joint` is a joint's name."""

from typing import Annotated, Literal

from pydantic import Field

from protocols.base_models import Params

Share = Annotated[float, Field(gt=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Degrees = Annotated[float, Field(ge=-45, le=45)]


class NoPower(Params):
    """No device answers until this is cleared. Every servo goes limp and loses its gains."""

    kind: Literal["no_power"] = "no_power"


class LostReads(Params):
    """The next `count` reads of the joints get no usable reply."""

    kind: Literal["lost_reads"] = "lost_reads"
    count: Count
    silent: bool = False
    """Send nothing instead of one stray byte, so the servo driver waits for its full timeout."""


class Silent(Params):
    """A joint's servo, or "imu", does not answer this share of requests, but still obeys them."""

    kind: Literal["silent"] = "silent"
    joint: str
    share: Share = 1.0


class Corrupt(Params):
    """This share of replies has a bit flipped or is cut short."""

    kind: Literal["corrupt"] = "corrupt"
    share: Share = 0.01


class HardwareError(Params):
    """A servo latches an error until it reboots.

    Its torque goes off if the bit for `cause` is set in the servo's Shutdown register.
    """

    kind: Literal["hardware_error"] = "hardware_error"
    joint: str
    cause: Literal["voltage", "heat", "shock", "overload"] = "overload"


class LostTorque(Params):
    """A servo's torque goes off, with no hardware error set."""

    kind: Literal["lost_torque"] = "lost_torque"
    joint: str


class BrownOut(Params):
    """A servo reboots by itself, and loses its torque and gains."""

    kind: Literal["brown_out"] = "brown_out"
    joint: str


class FrozenImu(Params):
    """The IMU repeats its last sample this many times, or until cleared."""

    kind: Literal["frozen_imu"] = "frozen_imu"
    samples: Count | None = None


class FactoryServo(Params):
    """A joint's servo is replaced by one with factory settings."""

    kind: Literal["factory_servo"] = "factory_servo"
    joint: str
    baud: Literal[57_600, 1_000_000] = 57_600


class OldFirmware(Params):
    """One servo, or all of them, ignores fast sync reads."""

    kind: Literal["old_firmware"] = "old_firmware"
    joint: str | None = None


class GuardFirmware(Params):
    """One servo, or all of them, is given the firmware with the impact guard, and restarts."""

    kind: Literal["guard_firmware"] = "guard_firmware"
    version: Literal[3, 4]
    joint: str | None = None


class JointOffset(Params):
    """A servo reads this much more than its joint's true angle, as if its horn had slipped."""

    kind: Literal["joint_offset"] = "joint_offset"
    degrees: Degrees
    joint: str | None = None
    """By default, every joint."""


class ImuTilt(Params):
    """The IMU sits askew in the trunk, so that it reads this roll and pitch on a level robot."""

    kind: Literal["imu_tilt"] = "imu_tilt"
    roll_deg: Degrees = 0.0
    pitch_deg: Degrees = 0.0


class Volts(Params):
    """Sets the battery's voltage. At 8 V or more, every servo latches a voltage error."""

    kind: Literal["volts"] = "volts"
    volts: Annotated[float, Field(ge=1, le=20)]
    """To remove power completely, inject `no_power`."""


class Heat(Params):
    """Sets the temperature of one servo, or of all of them."""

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
    | GuardFirmware
    | JointOffset
    | ImuTilt
    | Volts
    | Heat
)
"""A model field of this type needs the annotation `Field(discriminator="kind")`."""
