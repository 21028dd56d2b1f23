"""Constants of the servo bus: Dynamixel Protocol 2.0, and the XL330's and the IMU's registers."""

from enum import IntEnum, IntFlag
from math import pi, radians
from struct import Struct
from typing import NamedTuple

HEADER = b"\xff\xff\xfd\x00"
BROADCAST_ID = 0xFE
ALERT = 0x80
"""Set in a status packet's error byte while a hardware error is latched. The data is still good."""

BAUD = 1_000_000
FACTORY_BAUD = 57_600
BAUD_CODES = {FACTORY_BAUD: 1, BAUD: 3}
FACTORY_ID = 1
XL330_MODELS = (1200, 1190)
FAST_READ_FIRMWARE = 46
GUARD_FIRMWARES = (3, 4)
"""The robot maker's own firmware, with the impact guard. Both versions answer fast reads."""
GUARD_SWITCH_FIRMWARE = 4


class Instruction(IntEnum):
    PING = 0x01
    READ = 0x02
    WRITE = 0x03
    REBOOT = 0x08
    STATUS = 0x55
    SYNC_READ = 0x82
    SYNC_WRITE = 0x83
    FAST_SYNC_READ = 0x8A


class ErrorBit(IntFlag):
    """The bits of the HARDWARE_ERROR register. Those also set in SHUTDOWN switch torque off."""

    VOLTAGE = 0x01
    HEAT = 0x04
    SHOCK = 0x10
    OVERLOAD = 0x20


class Register(NamedTuple):
    name: str
    address: int
    size: int
    signed: bool = False

    @property
    def end(self) -> int:
        return self.address + self.size

    def encode(self, value: int) -> bytes:
        return value.to_bytes(self.size, "little", signed=self.signed)

    def decode(self, data: bytes | bytearray, start: int = 0) -> int:
        """Extract this register's value from `data`, a block read from address `start`."""
        at = self.address - start
        return int.from_bytes(data[at : at + self.size], "little", signed=self.signed)


MODEL = Register("model", 0, 2)
FIRMWARE = Register("firmware", 6, 1)
ID = Register("ID", 7, 1)
BAUD_RATE = Register("baud rate", 8, 1)
RETURN_DELAY = Register("return delay", 9, 1)
HOMING_OFFSET = Register("homing offset", 20, 4, signed=True)
CURRENT_LIMIT = Register("current limit", 38, 2)
PWM_SLOPE = Register("PWM slope", 62, 1)
SHUTDOWN = Register("shutdown mask", 63, 1)
TORQUE = Register("torque", 64, 1)
HARDWARE_ERROR = Register("hardware error", 70, 1)
GAIN_D = Register("D gain", 80, 2)
GAIN_I = Register("I gain", 82, 2)
GAIN_P = Register("P gain", 84, 2)
GOAL_PWM = Register("goal PWM", 100, 2, signed=True)
GOAL_CURRENT = Register("goal current", 102, 2, signed=True)
GOAL = Register("goal position", 116, 4, signed=True)
VOLTAGE = Register("voltage", 144, 2)
TEMPERATURE = Register("temperature", 146, 1)

# Only GUARD_FIRMWARES have these. The switch is in RAM, and is off at power-up.
GUARD_MIN_SPEED = Register("impact guard speed", 40, 1)
GUARD_BRAKE_MS = Register("impact guard braking time", 41, 1)
GUARD_DECELERATION = Register("impact guard deceleration", 42, 2)
GUARD_HOLD_MA = Register("impact guard holding current", 56, 2)
GUARD_FAST_SPEED = Register("impact guard fast speed", 58, 1)
GUARD_FAST_PWM = Register("impact guard fast PWM", 59, 1)
GUARD_SWITCH = Register("impact guard switch", 67, 1)

# Blocks of adjacent registers that are read or written in one packet.
EEPROM = Register("EEPROM", 0, 64)
STATUS = Register("torque, hardware error and gains", 64, 22)
GAINS = Register("gains", 80, 6)
MOTION = Register("motion", 124, 12)
SUPPLY = Register("voltage and temperature", 144, 3)

SERVO_MOTION = Struct("<hhii")
"""PWM, current in mA, velocity, position."""
IMU_MOTION = Struct("<3h3e")
"""Gyro x, y, z and quaternion x, y, z, in the sensor's frame. w is not sent: it is always >= 0."""

MAX_POSITION = 4095
MAX_GAIN = 16383
BOOT_GAIN = 400
MAX_PWM = 885
CURRENT_LIMIT_MA = 1000
RAD_PER_COUNT = 2 * pi / 4096
RAD_S_PER_COUNT = 0.229 * 2 * pi / 60
GYRO_RAD_S_PER_COUNT = radians(0.0175)
VOLTS_PER_COUNT = 0.1

_KNEE_IDS = (13, 23)


def required_settings(servo_id: int) -> dict[Register, int]:
    """What a servo's EEPROM holds in this robot. An owner may have trimmed the homing offset."""
    return {
        BAUD_RATE: BAUD_CODES[BAUD],
        RETURN_DELAY: 0,
        HOMING_OFFSET: -512 if servo_id in _KNEE_IDS else 0,
        CURRENT_LIMIT: CURRENT_LIMIT_MA,
        PWM_SLOPE: 255,
        # ErrorBit.VOLTAGE is left out: a full battery sets that bit, which would cut the torque.
        SHUTDOWN: ErrorBit.HEAT | ErrorBit.SHOCK | ErrorBit.OVERLOAD,
    }


def reads_fast(firmware: int) -> bool:
    return firmware >= FAST_READ_FIRMWARE or firmware in GUARD_FIRMWARES


def to_counts(angle: float) -> int:
    return round((angle + pi) / RAD_PER_COUNT)


def to_angle(counts: int) -> float:
    return counts * RAD_PER_COUNT - pi


def stuff(body: bytes) -> bytes:
    """Protocol 2.0 byte stuffing: escape any bytes in a packet's body that look like a header."""
    return body.replace(b"\xff\xff\xfd", b"\xff\xff\xfd\xfd")


def unstuff(body: bytes) -> bytes:
    return body.replace(b"\xff\xff\xfd\xfd", b"\xff\xff\xfd")
