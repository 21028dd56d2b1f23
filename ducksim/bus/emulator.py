"""Emulates the servo bus with no I/O: turns request bytes into replies, and injects faults."""

from math import inf, radians
from random import Random
from typing import assert_never

from actors.body.joints import JOINTS, Angles
from actors.body.rotations import IDENTITY, tilted
from ducksim.battery import INTERNAL_OHMS, drained
from ducksim.bus.devices import ACCESS_ERROR, BOOT_S, FIRMWARE, IDLE_C, Device, Imu, Servo
from ducksim.bus.packets import Deframer, InstructionPacket, StatusPacket, fast_status, status
from protocols import bus_faults as faults
from protocols import dynamixel as dxl
from protocols.base_models import Quaternion, Vector
from protocols.boards import BOARDS, Board
from protocols.dynamixel import Instruction
from protocols.scene_file import Battery

_INSTRUCTION_ERROR = 2
_STRAY_BYTE = b"\x00"
_FLASHING_S = 1.0


class EmulatedBus:
    """Servos start powered and configured, with torque off. Lists are in the order of JOINTS."""

    def __init__(
        self, seed: int = 0, battery: Battery | None = None, board: Board = BOARDS["zero3"]
    ) -> None:
        self._random = Random(seed)
        self.servos = tuple(Servo(joint) for joint in JOINTS)
        self.imu = Imu(Random(seed), board.imu_mount)
        self.goal_writes = 0
        """Counts sync writes of goals, even with power off. robotd sends one per control tick."""
        self._devices: tuple[Device, ...] = (self.imu, *self.servos)
        self._deframer = Deframer()
        self._last_received_at = 0.0
        self._powered = True
        self._reads_to_lose = 0
        self._lost_reply = _STRAY_BYTE
        self._corrupt_share = 0.0
        self._volts_injected = False
        self._battery = battery or Battery()
        self.resting_volts = self._battery.volts
        """The battery's voltage while the motors draw nothing."""
        self._set_volts(self._battery.volts)

    def sense(
        self,
        positions: Angles,
        velocities: Angles,
        currents_ma: Angles,
        gyro: Vector,
        quat: Quaternion,
    ) -> None:
        """Set the measurements that the next read returns. `gyro` and `quat` are the trunk's."""
        for servo, *state in zip(self.servos, positions, velocities, currents_ma, strict=True):
            servo.position, servo.velocity, servo.current_ma = state
        self.imu.gyro = gyro
        self.imu.quat = quat

    def draw_power(self, battery_a: float, seconds: float) -> None:
        """Let time pass at the present currents: the battery sags, and the servos warm or cool."""
        if self._battery.drains:
            self.resting_volts = drained(self.resting_volts, battery_a, seconds)
        for servo in self.servos:
            servo.volts = self.resting_volts - INTERNAL_OHMS * battery_a
            servo.warm(seconds)

    @property
    def goals(self) -> list[float]:
        return [servo.goal for servo in self.servos]

    @property
    def gains(self) -> list[int]:
        return [servo[dxl.GAIN_P] for servo in self.servos]

    @property
    def torques(self) -> list[bool]:
        return [servo.torque for servo in self.servos]

    def receive(self, data: bytes, now: float, baud: int = dxl.BAUD) -> bytes:
        """Take bytes from the serial port, and return the replies to any complete requests."""
        self._last_received_at = now
        replies = b""
        for request in self._deframer.feed(data):
            replies += self._maybe_corrupt(
                self._serve(request, self._reachable_devices(now, baud), now)
            )
        return replies

    def inject(self, fault: faults.BusFault) -> None:  # noqa: C901 - one flat case for each fault
        """Raises ValueError for a joint that the robot does not have."""
        match fault:
            case faults.NoPower():
                self._powered = False
                for servo in self.servos:
                    servo.boot()
            case faults.LostReads():
                self._reads_to_lose = fault.count
                self._lost_reply = b"" if fault.silent else _STRAY_BYTE
            case faults.Silent():
                device = self.imu if fault.joint == "imu" else self.servo(fault.joint)
                device.silent_share = fault.share
            case faults.Corrupt():
                self._corrupt_share = fault.share
            case faults.HardwareError():
                self.servo(fault.joint).latch_error(dxl.ErrorBit[fault.cause.upper()])
            case faults.LostTorque():
                self.servo(fault.joint)[dxl.TORQUE] = 0
            case faults.BrownOut():
                servo = self.servo(fault.joint)
                servo.boot()
                servo.awake_at = self._last_received_at + BOOT_S
            case faults.FrozenImu():
                self.imu.frozen_samples = fault.samples or inf
            case faults.FactoryServo():
                self.servo(fault.joint).factory_reset(fault.baud)
            case faults.OldFirmware():
                for servo in self._one_or_all(fault.joint):
                    servo[dxl.FIRMWARE] = dxl.FAST_READ_FIRMWARE - 1
            case faults.GuardFirmware():
                for servo in self._one_or_all(fault.joint):
                    servo.install_guard_firmware(fault.version)
                    servo.awake_at = self._last_received_at + _FLASHING_S
            case faults.JointOffset():
                for servo in self._one_or_all(fault.joint):
                    servo.slip_counts = round(radians(fault.degrees) / dxl.RAD_PER_COUNT)
            case faults.ImuTilt():
                self.imu.tilt = tilted(radians(fault.roll_deg), radians(fault.pitch_deg))
            case faults.Volts():
                self._set_volts(fault.volts)
                self._volts_injected = True
            case faults.Heat():
                for servo in self._one_or_all(fault.joint):
                    servo.forced_celsius = fault.celsius
            case _:
                assert_never(fault)

    def clear(self) -> None:
        """End every fault, but leave lost settings and latched errors for robotd to repair."""
        self._powered = True
        self._reads_to_lose = 0
        self._corrupt_share = 0.0
        self.imu.frozen_samples = 0.0
        for device in self._devices:
            device.silent_share = 0.0
            if not dxl.reads_fast(device[dxl.FIRMWARE]):
                device[dxl.FIRMWARE] = FIRMWARE
        self.imu.tilt = IDENTITY
        for servo in self.servos:
            servo.slip_counts = 0
            servo.forced_celsius = None
        if self._volts_injected:
            self._set_volts(self._battery.volts)
        self._volts_injected = False

    def recharge_and_cool(self) -> None:
        self._set_volts(self._battery.volts)
        for servo in self.servos:
            servo.celsius = IDLE_C

    def servo(self, joint: str) -> Servo:
        names = [each.name for each in JOINTS]
        if joint not in names:
            raise ValueError(f"no joint is called {joint[:40]!r}: choose from {', '.join(names)}")
        return self.servos[names.index(joint)]

    def _set_volts(self, volts: float) -> None:
        self.resting_volts = volts
        for servo in self.servos:
            servo.set_volts(volts)

    def _one_or_all(self, joint: str | None) -> tuple[Servo, ...]:
        return self.servos if joint is None else (self.servo(joint),)

    def _reachable_devices(self, now: float, baud: int) -> dict[int, Device]:
        code = dxl.BAUD_CODES.get(baud) if self._powered else None
        return {
            device.table[dxl.ID.address]: device
            for device in self._devices
            if device.table[dxl.BAUD_RATE.address] == code and now >= device.awake_at
        }

    def _serve(self, request: InstructionPacket, devices: dict[int, Device], now: float) -> bytes:
        if request.device_id == dxl.BROADCAST_ID:
            return self._serve_broadcast(request, devices)
        if (device := devices.get(request.device_id)) is None:
            return b""
        error, data = _execute(device, request, now)
        answer = StatusPacket(request.device_id, error | device.alert, data)
        return b"" if self._drops_reply(device) else status(answer)

    def _serve_broadcast(self, request: InstructionPacket, devices: dict[int, Device]) -> bytes:
        address, size = _address_and_size(request.params)
        rest = request.params[4:]
        if request.instruction == Instruction.SYNC_WRITE:
            if address == dxl.GOAL.address:
                self.goal_writes += 1
            for at in range(0, len(rest) - size, size + 1):
                if device := devices.get(rest[at]):
                    device.write(address, rest[at + 1 : at + 1 + size])
        elif request.instruction in (Instruction.SYNC_READ, Instruction.FAST_SYNC_READ):
            if address == dxl.MOTION.address and self._reads_to_lose:
                self._reads_to_lose -= 1
                return self._lost_reply
            fast = request.instruction == Instruction.FAST_SYNC_READ
            return self._sync_read(devices, rest, address, size, fast)
        return b""

    def _sync_read(
        self, devices: dict[int, Device], ids: bytes, address: int, size: int, fast: bool
    ) -> bytes:
        answers: list[StatusPacket] = []
        for device_id in ids:
            device = devices.get(device_id)
            # Each device waits for the one before it, so a silent device blocks the rest.
            if device is None or self._drops_reply(device):
                break
            too_old = fast and not dxl.reads_fast(device.table[dxl.FIRMWARE.address])
            # The real IMU board is only known to answer when it is asked first.
            imu_not_first = device is self.imu and answers
            if too_old or imu_not_first or (data := device.read(address, size)) is None:
                break
            answers.append(StatusPacket(device_id, device.alert, data))
        if fast and answers:
            return fast_status(answers, len(ids), size)
        return b"".join(map(status, answers))

    def _drops_reply(self, device: Device) -> bool:
        return device.silent_share > 0 and self._random.random() < device.silent_share

    def _maybe_corrupt(self, reply: bytes) -> bytes:
        if len(reply) < 2 or self._random.random() >= self._corrupt_share:
            return reply
        at = self._random.randrange(1, len(reply))
        if self._random.random() < 0.5:
            return reply[:at]
        return reply[:at] + bytes([reply[at] ^ 1 << self._random.randrange(8)]) + reply[at + 1 :]


def _address_and_size(params: bytes) -> tuple[int, int]:
    return int.from_bytes(params[:2], "little"), int.from_bytes(params[2:4], "little")


def _execute(device: Device, request: InstructionPacket, now: float) -> tuple[int, bytes]:
    """Execute a request to one device. Returns the reply's error number and data."""
    address, size = _address_and_size(request.params)
    match request.instruction:
        case Instruction.PING:
            return 0, dxl.MODEL.encode(device[dxl.MODEL]) + bytes([device[dxl.FIRMWARE]])
        case Instruction.READ:
            data = device.read(address, size)
            return (ACCESS_ERROR, b"") if data is None else (0, data)
        case Instruction.WRITE:
            return device.write(address, request.params[2:]), b""
        case Instruction.REBOOT:
            device.boot()
            device.awake_at = now + BOOT_S
            return 0, b""
    return _INSTRUCTION_ERROR, b""
