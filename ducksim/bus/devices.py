"""Emulates the register tables of an XL330 servo and of the IMU board."""

from random import Random

from actors.body.joints import IMU_ID, SIMULATED_IMU_MODEL, Joint
from actors.body.rotations import IDENTITY, inverse, multiply, rotate
from ducksim.battery import NOMINAL_VOLTS
from ducksim.servo import WINDING_OHMS
from protocols import dynamixel as dxl
from protocols.base_models import Quaternion, Vector
from protocols.dynamixel import ErrorBit, Register

RANGE_ERROR = 4
ACCESS_ERROR = 7
FIRMWARE = 52
FULL_BATTERY_VOLTS = 8.0
BOOT_S = 0.05

# These five are our guesses.
IDLE_C = 32.0
WARMING_C_PER_W = 25.0
WARMING_TIME_CONSTANT_S = 300.0
GYRO_NOISE_RAD_S = 0.02
ORIENTATION_NOISE_RAD = 0.003

_FACTORY_SETTINGS = {
    dxl.ID: dxl.FACTORY_ID,
    dxl.RETURN_DELAY: 250,
    dxl.HOMING_OFFSET: 0,
    dxl.CURRENT_LIMIT: 1750,
    dxl.PWM_SLOPE: 140,
    dxl.SHUTDOWN: 53,
}
_FACTORY_GUARD = {
    dxl.GUARD_MIN_SPEED: 2,
    dxl.GUARD_BRAKE_MS: 50,
    dxl.GUARD_DECELERATION: 150,
    dxl.GUARD_HOLD_MA: 300,
    dxl.GUARD_FAST_SPEED: 9,
    dxl.GUARD_FAST_PWM: 60,
}
"""Our guesses. All that is known of the real values is that they trip during a walk."""


def _to_int16(value: float) -> int:
    return max(-32768, min(32767, round(value)))


class Device:
    def __init__(self, device_id: int, model: int) -> None:
        self.table = bytearray(dxl.SUPPLY.end)
        self.silent_share = 0.0
        self.awake_at = float("-inf")
        self[dxl.MODEL] = model
        self[dxl.FIRMWARE] = FIRMWARE
        self[dxl.ID] = device_id
        self[dxl.BAUD_RATE] = dxl.BAUD_CODES[dxl.BAUD]

    def __getitem__(self, register: Register) -> int:
        return register.decode(self.table)

    def __setitem__(self, register: Register, value: int) -> None:
        self.table[register.address : register.end] = register.encode(value)

    @property
    def alert(self) -> int:
        return dxl.ALERT if self.table[dxl.HARDWARE_ERROR.address] else 0

    def read(self, address: int, size: int) -> bytes | None:
        """The registers' bytes, or None if the range goes past the end of the table."""
        if address + size > len(self.table):
            return None
        if address + size > dxl.MOTION.address:
            self._measure()
        return bytes(self.table[address : address + size])

    def write(self, address: int, data: bytes) -> int:
        """Returns the error number for the status packet, or 0 for success."""
        return ACCESS_ERROR

    def boot(self) -> None:
        """Reset the registers that are held in RAM."""

    def _measure(self) -> None:
        """Update the MOTION registers from the simulated state."""
        raise NotImplementedError


class Servo(Device):
    """An XL330 servo.

    `position` and `goal` are the joint's true angles, in radians. The homing offset shifts only
    the values in the registers.
    """

    def __init__(self, joint: Joint) -> None:
        super().__init__(joint.servo_id, dxl.XL330_MODELS[0])
        self.position = joint.home
        self.velocity = 0.0
        self.current_ma = 0.0
        self.celsius = IDLE_C
        self.forced_celsius: float | None = None
        """If set, the servo reports this in place of `celsius`."""
        self.volts = NOMINAL_VOLTS
        self.eeprom_writes = 0
        self.slip_counts = 0
        """How far the horn is from where it should be."""
        settings = dxl.required_settings(joint.servo_id)
        # The horn (the servo's output disc) is mounted at an angle to the joint's zero. The
        # position register is right only when the required homing offset cancels that angle.
        self._horn_counts = -settings[dxl.HOMING_OFFSET]
        for register, value in settings.items():
            self[register] = value
        self.boot()

    @property
    def torque(self) -> bool:
        return bool(self.table[dxl.TORQUE.address])

    def read(self, address: int, size: int) -> bytes | None:
        if address + size > dxl.SUPPLY.address:
            self[dxl.VOLTAGE] = round(self.volts / dxl.VOLTS_PER_COUNT)
            celsius = self.celsius if self.forced_celsius is None else self.forced_celsius
            self[dxl.TEMPERATURE] = round(celsius)
        return super().read(address, size)

    def write(self, address: int, data: bytes) -> int:
        end = address + len(data)
        in_eeprom = address < dxl.EEPROM.end
        read_only = address < dxl.ID.address or end > dxl.GOAL.end
        if read_only or address <= dxl.HARDWARE_ERROR.address < end or (in_eeprom and self.torque):
            return ACCESS_ERROR
        if address == dxl.GOAL_CURRENT.address and (
            dxl.GOAL_CURRENT.decode(data, address) > self[dxl.CURRENT_LIMIT]
        ):
            return RANGE_ERROR
        self.table[address:end] = data
        if in_eeprom:
            self.eeprom_writes += 1
        if end > dxl.GOAL.address:
            self.goal = dxl.to_angle(self[dxl.GOAL] - self._offset_counts)
        else:
            self._apply_shutdown_mask()
        return 0

    def boot(self) -> None:
        self.table[dxl.EEPROM.end :] = bytes(len(self.table) - dxl.EEPROM.end)
        self[dxl.GAIN_P] = dxl.BOOT_GAIN
        self[dxl.GOAL_PWM] = dxl.MAX_PWM
        self[dxl.GOAL_CURRENT] = self[dxl.CURRENT_LIMIT]
        self.goal = self.position
        self[dxl.GOAL] = dxl.to_counts(self.position) + self._offset_counts
        self.set_volts(self.volts)

    def set_volts(self, volts: float) -> None:
        self.volts = volts
        if volts >= FULL_BATTERY_VOLTS:
            self.latch_error(ErrorBit.VOLTAGE)

    def warm(self, seconds: float) -> None:
        settles_at_c = IDLE_C + WARMING_C_PER_W * WINDING_OHMS * (self.current_ma / 1000) ** 2
        self.celsius += (settles_at_c - self.celsius) * seconds / WARMING_TIME_CONSTANT_S

    def latch_error(self, cause: ErrorBit) -> None:
        self[dxl.HARDWARE_ERROR] |= cause
        self._apply_shutdown_mask()

    def factory_reset(self, baud: int) -> None:
        for register, value in _FACTORY_SETTINGS.items():
            self[register] = value
        self[dxl.BAUD_RATE] = dxl.BAUD_CODES[baud]
        self.boot()

    def install_guard_firmware(self, version: int) -> None:
        self[dxl.FIRMWARE] = version
        for register, value in _FACTORY_GUARD.items():
            self[register] = value
        self.boot()

    @property
    def _offset_counts(self) -> int:
        return self._horn_counts + self.slip_counts + self[dxl.HOMING_OFFSET]

    def _apply_shutdown_mask(self) -> None:
        if self[dxl.HARDWARE_ERROR] & self[dxl.SHUTDOWN]:
            self[dxl.TORQUE] = 0

    def _measure(self) -> None:
        velocity = _to_int16(self.velocity / dxl.RAD_S_PER_COUNT)
        position = dxl.to_counts(self.position) + self._offset_counts
        dxl.SERVO_MOTION.pack_into(
            self.table, dxl.MOTION.address, 0, _to_int16(self.current_ma), velocity, position
        )


class Imu(Device):
    """`gyro` and `quat` are the trunk's motion. Reads convert them to the sensor's frame."""

    def __init__(self, noise: Random, mount: Quaternion) -> None:
        super().__init__(IMU_ID, SIMULATED_IMU_MODEL)
        self.gyro: Vector = (0.0, 0.0, 0.0)
        self.quat: Quaternion = (1.0, 0.0, 0.0, 0.0)
        self.frozen_samples = 0.0
        self.tilt = IDENTITY
        """How far the sensor is turned from its `mount`, about the trunk's axes."""
        self._mount = mount
        self._noise = noise
        self._measure()

    def _measure(self) -> None:
        if self.frozen_samples > 0:
            self.frozen_samples -= 1
            return
        gauss = self._noise.gauss
        mount = multiply(self.tilt, self._mount)
        gyro = (
            _to_int16(gauss(rate, GYRO_NOISE_RAD_S) / dxl.GYRO_RAD_S_PER_COUNT)
            for rate in rotate(inverse(mount), self.gyro)
        )
        half_angle = ORIENTATION_NOISE_RAD / 2
        error = (1.0, gauss(0, half_angle), gauss(0, half_angle), gauss(0, half_angle))
        w, *axis = multiply(multiply(self.quat, error), mount)
        # The board omits w, which must not be negative. A negated quaternion is the same rotation.
        sent = axis if w >= 0 else [-each for each in axis]
        dxl.IMU_MOTION.pack_into(self.table, dxl.MOTION.address, *gyro, *sent)
