"""The servo driver: decides which reads and writes go on the servo bus in each control tick."""

from collections import deque
from collections.abc import Collection, Sequence
from math import inf

from actors.body.joints import IMU_ID, JOINTS, SERVO_IDS
from actors.body.rotations import multiply, tilted
from actors.robot.bus import fault_text
from actors.robot.bus.device_presence import DEVICE_IDS, DevicePresence
from actors.robot.bus.device_setup import DeviceSetup
from actors.robot.bus.dynamixel_client import DynamixelClient
from actors.robot.bus.imu_decoder import ImuDecoder
from actors.robot.bus.serial_port import SerialPort
from actors.robot.bus.servo_commands import ServoCommands
from actors.robot.bus.servo_settings import ram_settings
from actors.robot.bus.supply_readings import SupplyReadings
from actors.robot.bus_data import BRIDGED_READS, BusSample, BusStatus, Drive
from protocols import dynamixel as dxl
from protocols.boards import BOARDS, Board
from protocols.calibration import Calibration
from protocols.health import BusHealth, Fault
from protocols.robot_settings import BusSettings

SLOW_READ_PERIOD_S = 1.0
"""How often two blocks of servo registers are read: STATUS (torque, hardware error and gains)
and SUPPLY (voltage and temperature)."""
SLOW_READ_RETRY_S = 0.1
SUPPLY_OVERDUE_S = 1.5
RAM_SETTINGS_PERIOD_S = 10.0


class ServoBus:
    """Call `read`, then `write`, each tick.

    `write` also reads STATUS or SUPPLY when one is due, from the servos that answered `read`.
    """

    def __init__(
        self, settings: BusSettings, port: SerialPort | None = None, board: Board = BOARDS["zero3"]
    ) -> None:
        self.setup_faults: list[Fault] = []
        """Faults that were found elsewhere, such as a wrong board. `status` lists them first."""
        self._settings = settings
        self._board = board
        self._port = port or SerialPort(settings.port)
        self._client = DynamixelClient(self._port, settings.timeout_ms / 1000)
        self._presence = DevicePresence()
        self._setup = DeviceSetup(settings, self._client, self.reboot)
        self._servos = ServoCommands(self._client)
        self._supply = SupplyReadings()
        self._imu = ImuDecoder(board.imu_mount)
        self._next_calibration: Calibration | None = None
        self._adopted_before_calibration = frozenset[int]()

        self._open = False
        self._port_fault: fault_text.FaultText | None = None
        self._reboots: deque[int] = deque()
        self._sample: BusSample | None = None
        self._ever_sampled = False
        self._answering: Collection[int] = ()
        self._status_at = -inf
        self._supply_at = -inf
        self._ram_settings_at = -inf
        self._errors = 0
        self._consecutive_errors = 0
        self._startup_failures = 0
        self._longest_gap = 0
        self._bus_status = BusStatus()
        self._bus_status_key: object = None

    @property
    def status(self) -> BusStatus:
        # Building a BusStatus is slow, so it is rebuilt only if the last read gave no sample or
        # `key` has changed. Each STATUS or SUPPLY read changes `key`.
        key = (
            (self._open, self._sample is None, self._errors, self._status_at, self._supply_at),
            (self._servos.torque_on, self._imu.health_key),
        )
        if self._sample is None or key != self._bus_status_key:
            self._bus_status_key = key
            if (latest := self._build_status()) != self._bus_status:
                self._bus_status = latest
        return self._bus_status

    def read(self, now: float) -> BusSample | None:
        self._sample = None
        self._answering = ()
        if self._next_calibration and (self._servos.all_limp or not self._ever_sampled):
            self._apply_calibration(self._next_calibration)
        try:
            if not self._open:
                self._port.open()
                self._open = True
                self._port_fault = None
            if self._reboots:
                self._send_reboots(now)
            else:
                self._sample = self._take_sample(now)
        except OSError as error:
            self._count_failure()
            self._on_port_error(error)
        if self._sample is None:
            self._servos.on_incomplete_read(self._answering)
        return self._sample

    def write(self, drive: Drive, now: float) -> None:
        # Until the first sample the pose is unknown, so any target could make the robot jump. The
        # exception is a ramp on a broken bus, from the pose that a crashed control actor last read.
        ramping_blind = drive.torque and self._presence.missing
        if not self._open or not (self._ever_sampled or drive.torque is False or ramping_blind):
            return
        try:
            due = now - self._ram_settings_at >= RAM_SETTINGS_PERIOD_S
            if self._sample and (due or self._servos.will_switch_on(drive)):
                self._write_ram_settings(now)
            self._servos.drive(drive, self._sample.positions if self._sample else None, now)
            self._slow_read_if_due(now)
        except OSError as error:
            self._on_port_error(error)

    def reboot(self, servo_ids: tuple[int, ...]) -> None:
        """Queue the reboots. They are sent instead of the next read."""
        self._reboots += [each for each in SERVO_IDS if each in {*servo_ids} - {*self._reboots}]

    def close(self) -> None:
        self._open = False
        self._port.close()

    def calibrate(self, calibration: Calibration) -> None:
        """After the first sample, a change waits until the torque is off, so that nothing jumps."""
        self._next_calibration = calibration

    def _apply_calibration(self, calibration: Calibration) -> None:
        self._next_calibration = None
        self._servos.offsets = [calibration.joint_offsets.get(each.name, 0.0) for each in JOINTS]
        self._imu.mount = multiply(
            tilted(calibration.imu_roll, calibration.imu_pitch), self._board.imu_mount
        )
        self._imu.reset_filters()
        self._adopted_before_calibration = frozenset(self._setup.adopted)

    def _write_ram_settings(self, now: float) -> None:
        self._ram_settings_at = now
        registers = ram_settings(self._settings, self._setup.firmwares, self._supply.volts)
        for register, values in registers.items():
            if data := {servo_id: register.encode(value) for servo_id, value in values.items()}:
                self._client.sync_write(register, data)

    def _on_port_error(self, error: OSError) -> None:
        self.close()
        self._port_fault = fault_text.unusable_port(error.errno)
        self._setup.recheck(DEVICE_IDS)
        # Drop the queued reboots. A reboot cuts a servo's torque, and the robot may be standing by
        # the time that the port reopens.
        self._reboots.clear()

    def _count_failure(self) -> None:
        self._errors += 1
        self._consecutive_errors += 1
        if self._ever_sampled:
            self._longest_gap = max(self._longest_gap, self._consecutive_errors)
        else:
            self._startup_failures += 1
        if self._consecutive_errors > BRIDGED_READS:
            self._imu.reset_filters()

    def _sync_read(self, ids: Collection[int], register: dxl.Register) -> dict[int, bytes]:
        fast = self._settings.fast_sync_read and self._setup.can_read_fast
        return self._client.sync_read(tuple(ids), register, fast)

    def _send_reboots(self, now: float) -> None:
        answered = True
        while self._reboots and answered:
            servo_id = self._reboots.popleft()
            answered = self._client.reboot(servo_id)
            self._presence.expect_reboot(servo_id, now)
            self._servos.on_reboot(servo_id)
        self._client.timeout.expect_silence()

    def _read_motion(self) -> dict[int, bytes]:
        """The IMU is only ever asked first. When the order has it later, that takes two reads."""
        order = self._presence.order
        imu_at = order.index(IMU_ID)
        blocks = self._sync_read(order[:imu_at], dxl.MOTION) if imu_at else {}
        if len(blocks) < imu_at:
            return blocks
        if imu_at:
            self._client.timeout.expect_silence()
        return blocks | self._sync_read(order[imu_at:], dxl.MOTION)

    def _take_sample(self, now: float) -> BusSample | None:
        blocks = self._read_motion()
        if self._presence.record_read(blocks, now):
            self._count_failure()
            self._setup.recheck(self._presence.absent)
        if len(blocks) < len(DEVICE_IDS):
            self._on_partial_read(blocks.keys(), now)
        elif self._setup.done or self._step_setup(now):
            self._answering = SERVO_IDS
            self._ever_sampled = True
            self._consecutive_errors = 0
            return self._decode(blocks)
        # With no sample, `write` may never read SUPPLY. The heat and battery limits still need it.
        overdue = now - self._supply_at >= SUPPLY_OVERDUE_S
        if overdue and self._consecutive_errors > BRIDGED_READS and blocks.keys() - {IMU_ID}:
            self._read_supply(blocks.keys(), now)
        return None

    def _on_partial_read(self, answered: Collection[int], now: float) -> None:
        """Handle a read that some devices did not answer.

        DevicePresence marks a device as missing after several reads with no answer. Once all that
        did not answer are so marked, `write` may read STATUS and SUPPLY from the other servos.
        If exactly one servo is missing, some ticks skip those reads, and search the bus for a
        replacement servo that still has its factory ID.
        """
        missing = self._presence.missing
        if len(answered) + len(missing) < len(DEVICE_IDS):
            return
        self._answering = [each for each in SERVO_IDS if each in answered]
        if len(missing) == 1 and IMU_ID not in missing and now >= self._setup.next_search_at:
            self._answering = ()
            self._setup.adopt(min(missing), now)

    def _step_setup(self, now: float) -> bool:
        if not self._setup.step():
            self._count_failure()
        elif self._setup.done and self._read_status(SERVO_IDS, now):
            # Record this SUPPLY read as half a period old, so that later SUPPLY reads fall midway
            # between the STATUS reads.
            self._read_supply(SERVO_IDS, now - SLOW_READ_PERIOD_S / 2)
        return self._setup.done

    def _decode(self, blocks: dict[int, bytes]) -> BusSample:
        imu = self._imu
        imu.decode(blocks[IMU_ID])
        positions = []
        velocities = []
        currents_ma = []
        for servo_id, offset in zip(SERVO_IDS, self._servos.offsets, strict=True):
            _, current, velocity, position = dxl.SERVO_MOTION.unpack(blocks[servo_id])
            positions.append(dxl.to_angle(position) - offset)
            velocities.append(velocity * dxl.RAD_S_PER_COUNT)
            currents_ma.append(float(abs(current)))
        return BusSample(
            positions=tuple(positions),
            velocities=tuple(velocities),
            currents_ma=tuple(currents_ma),
            gyro=imu.gyro,
            gravity=imu.gravity,
            quat=imu.quat,
            imu_ready=imu.ready,
        )

    def _slow_read_if_due(self, now: float) -> None:
        """Read STATUS or SUPPLY if one is due, from the servos that answered in this tick."""
        if not (ids := self._answering):
            return
        period_s = SLOW_READ_RETRY_S if self._servos.awaits_read_back(ids) else SLOW_READ_PERIOD_S
        if now - self._status_at >= period_s:
            self._read_status(ids, now)
        elif now - self._supply_at >= SLOW_READ_PERIOD_S:
            self._read_supply(ids, now)

    def _slow_read(
        self, ids: Sequence[int], register: dxl.Register, now: float
    ) -> tuple[dict[int, bytes], float]:
        """Return each servo's data, and the time to record for this read.

        If a servo did not answer, the time is set back so that the read is due again after
        SLOW_READ_RETRY_S.
        """
        found = self._sync_read(ids, register)
        if len(found) == len(ids):
            return found, now
        self._errors += 1
        return found, now - SLOW_READ_PERIOD_S + SLOW_READ_RETRY_S

    def _read_status(self, ids: Collection[int], now: float) -> bool:
        asked = self._presence.intermittent_last(ids)
        found, self._status_at = self._slow_read(asked, dxl.STATUS, now)
        for servo_id, status in found.items():
            self._servos.on_status(servo_id, status, now)
        self._setup.recheck(filter(self._servos.is_limp, self._setup.locked))
        return len(found) == len(ids)

    def _read_supply(self, ids: Collection[int], now: float) -> None:
        asked = self._supply.in_read_order(ids)
        found, self._supply_at = self._slow_read(asked, dxl.SUPPLY, now)
        self._supply.record(asked, found)

    def _build_status(self) -> BusStatus:
        absent = DEVICE_IDS if self._port_fault else self._presence.absent
        missing = tuple(each for each in SERVO_IDS if each in absent)
        all_missing = len(missing) == len(SERVO_IDS)
        return BusStatus(
            volts=None if all_missing else self._supply.volts,
            temps_c=None if all_missing else self._supply.temps_c,
            torque_on=self._servos.torque_on,
            imu_model=self._setup.imu_model,
            bus=BusHealth(
                consecutive_errors=self._consecutive_errors,
                startup_failures=self._startup_failures,
                missing=missing or None,
                errors=self._errors,
                longest_gap=self._longest_gap or None,
                old_firmware=tuple(sorted(self._setup.old_firmware)) or None,
                adopted=tuple(sorted(self._setup.adopted)) or None,
            ),
            imu=self._imu.health(missing=IMU_ID in absent),
            faults=(*self.setup_faults, *self._faults()),
            all_limp=self._servos.all_limp,
        )

    def _faults(self) -> list[Fault]:
        if self._port_fault:
            return [self._port_fault.about(f"the serial device {self._settings.port}")]
        if self._presence.silent:
            return [fault_text.SILENT.about(fault_text.BUS)]
        texts = [*self._setup.faults.items(), *self._servos.faults()]
        texts += [(each, fault_text.UNREAD) for each in self._supply.unread]
        offsets = dict(zip(SERVO_IDS, self._servos.offsets, strict=True))
        replaced = self._setup.adopted - self._adopted_before_calibration
        texts += [(each, fault_text.REPLACED) for each in replaced if offsets[each]]
        if self._imu.frozen:
            texts.append((IMU_ID, fault_text.FROZEN))
        elif self._imu.overdue:
            texts.append((IMU_ID, fault_text.NO_ORIENTATION))
        current = [each for each in texts if each[0] not in self._presence.missing]
        faults = fault_text.to_faults([*self._presence.faults(), *current])
        return [*faults, fault_text.NOISY.about(fault_text.BUS)] if self._presence.noisy else faults
