"""The servo bus, as the control loop's `Hardware`: what is said on the wire in which tick."""

from collections import deque
from collections.abc import Collection
from statistics import fmean

from actors.body.joints import IMU_ID, SERVO_IDS
from actors.robot.bus import fault_text
from actors.robot.bus.device_setup import DeviceSetup
from actors.robot.bus.dynamixel_client import DynamixelClient
from actors.robot.bus.imu_decoder import ImuDecoder
from actors.robot.bus.presence import DEVICE_IDS, DevicePresence
from actors.robot.bus.serial_port import BusPort, PortError, SerialPort
from actors.robot.bus.servo_commands import ServoCommands
from actors.robot.hardware import BRIDGED_READS, BusSample, BusStatus, Drive
from protocols import dynamixel as dxl
from protocols.health import BusHealth, Fault
from protocols.robot_settings import BusSettings

SLOW_READ_PERIOD_S = 1.0
SLOW_READ_RETRY_S = 0.1


class ServoBus:
    """A tick goes on to its next transaction only while the devices that it needs answer."""

    def __init__(self, settings: BusSettings, line: BusPort | None = None) -> None:
        self._settings = settings
        self._line = line or SerialPort(settings.port)
        self._wire = DynamixelClient(self._line, settings.timeout_ms / 1000)
        self._roll = DevicePresence()
        self._commissioning = DeviceSetup(self._wire, self.reboot)
        self._servos = ServoCommands(self._wire)
        self._imu = ImuDecoder()

        self._open = self._ever_up = False
        self._port_trouble: fault_text.FaultText | None = None
        self._reboots: deque[int] = deque()
        self._sample: BusSample | None = None
        self._answering: Collection[int] = ()
        self._supply: dict[int, bytes] = {}
        self._volts: float | None = None
        self._temps_c: tuple[float, ...] | None = None
        self._status_at = self._supply_at = float("-inf")
        self._errors = self._consecutive_errors = self._startup_failures = self._longest_gap = 0
        self._condition = BusStatus()
        self._signs: object = None

    @property
    def condition(self) -> BusStatus:
        # While samples keep coming, nothing changes without one of these, and they cost less.
        signs = (
            (self._open, self._sample is None, self._errors, self._status_at, self._supply_at),
            (self._servos.torque_on, self._imu.signs),
        )
        if self._sample is None or signs != self._signs:
            self._signs = signs
            if (latest := self._assess()) != self._condition:
                self._condition = latest
        return self._condition

    def read(self, now: float) -> BusSample | None:
        self._sample, self._answering = None, ()
        try:
            if not self._open:
                self._line.open()
                self._open, self._port_trouble = True, None
            if self._reboots:
                self._send_reboots(now)
            else:
                self._sample = self._take_sample(now)
        except PortError as error:
            self._count_failure()
            self._lose_line(error)
        return self._sample

    def write(self, drive: Drive, now: float) -> None:
        # Before the first sample, no target can be the pose that the robot is in.
        if not self._open or not (self._ever_up or drive.torque is False):
            return
        try:
            self._servos.drive(drive, self._sample.positions if self._sample else None, now)
            self._keep_up(now)
        except PortError as error:
            self._lose_line(error)

    def reboot(self, servo_ids: tuple[int, ...]) -> None:
        """It happens in place of the next read."""
        self._reboots += [each for each in SERVO_IDS if each in {*servo_ids} - {*self._reboots}]

    def close(self) -> None:
        self._open = False
        self._line.close()

    def _lose_line(self, error: PortError) -> None:
        self.close()
        self._port_trouble = fault_text.unusable_port(error.errno)
        self._commissioning.doubt(DEVICE_IDS)
        # Whoever asked has moved on by the time the device is back, and the robot may be standing.
        self._reboots.clear()

    def _count_failure(self) -> None:
        self._errors += 1
        self._consecutive_errors += 1
        self._startup_failures += not self._ever_up
        if self._ever_up:
            self._longest_gap = max(self._longest_gap, self._consecutive_errors)
        if self._consecutive_errors > BRIDGED_READS:
            self._imu.forget()

    def _sync_read(self, ids: Collection[int], register: dxl.Register) -> dict[int, bytes]:
        fast = self._settings.fast_sync_read and self._commissioning.can_read_fast
        return self._wire.sync_read(tuple(ids), register, fast)

    def _send_reboots(self, now: float) -> None:
        answered = True
        while self._reboots and answered:
            servo_id = self._reboots.popleft()
            answered = self._wire.reboot(servo_id)
            self._roll.excuse(servo_id, now)
            self._servos.rebooted(servo_id)
        self._wire.patience.hurry()

    def _take_sample(self, now: float) -> BusSample | None:
        blocks = self._sync_read(self._roll.order, dxl.MOTION)
        if self._roll.note(blocks, now):
            self._count_failure()
            self._commissioning.doubt(self._roll.absent)
        if len(blocks) < len(DEVICE_IDS):
            self._make_do_with(blocks.keys(), now)
            return None
        if not self._commissioning.done and not self._commission(now):
            return None
        self._answering = SERVO_IDS
        self._ever_up = True
        self._consecutive_errors = 0
        return self._decode(blocks)

    def _make_do_with(self, heard: Collection[int], now: float) -> None:
        missing = self._roll.missing
        if len(heard) + len(missing) < len(DEVICE_IDS):
            return
        self._answering = [each for each in SERVO_IDS if each in heard]
        if len(missing) == 1 and IMU_ID not in missing and self._commissioning.search_due(now):
            self._answering = ()
            self._commissioning.adopt(min(missing), now)

    def _commission(self, now: float) -> bool:
        if not self._commissioning.step():
            self._count_failure()
        elif self._commissioning.done and self._read_status(SERVO_IDS, now):
            # The first sample comes with torque and volts known. After it, they take turns.
            self._read_supply(SERVO_IDS, now - SLOW_READ_PERIOD_S / 2)
        return self._commissioning.done

    def _decode(self, blocks: dict[int, bytes]) -> BusSample:
        imu = self._imu
        imu.decode(blocks[IMU_ID])
        motion = [dxl.SERVO_MOTION.unpack(blocks[each]) for each in SERVO_IDS]
        _, currents, velocities, positions = zip(*motion, strict=True)
        return BusSample(
            positions=tuple(map(dxl.to_angle, positions)),
            velocities=tuple(counts * dxl.RAD_S_PER_COUNT for counts in velocities),
            currents_ma=tuple(float(abs(current)) for current in currents),
            gyro=imu.gyro,
            gravity=imu.gravity,
            quat=imu.quat,
            imu_ready=imu.ready,
        )

    def _keep_up(self, now: float) -> None:
        """At most one slow read a tick, of the servos that have just answered."""
        if not (ids := self._answering):
            return
        period_s = SLOW_READ_RETRY_S if self._servos.awaits_read_back(ids) else SLOW_READ_PERIOD_S
        if now - self._status_at >= period_s:
            self._read_status(ids, now)
        elif now - self._supply_at >= SLOW_READ_PERIOD_S:
            self._read_supply(ids, now)

    def _slow_read(
        self, ids: Collection[int], register: dxl.Register, now: float
    ) -> tuple[dict[int, bytes], float]:
        """The data, and the time from which to count the next period."""
        found = self._sync_read(self._roll.suspects_last(ids), register)
        if len(found) == len(ids):
            return found, now
        self._errors += 1
        return found, now - SLOW_READ_PERIOD_S + SLOW_READ_RETRY_S

    def _read_status(self, ids: Collection[int], now: float) -> bool:
        found, self._status_at = self._slow_read(ids, dxl.STATUS, now)
        for servo_id, status in found.items():
            self._servos.observe(servo_id, status, now)
        self._commissioning.doubt(filter(self._servos.is_limp, self._commissioning.locked))
        return len(found) == len(ids)

    def _read_supply(self, ids: Collection[int], now: float) -> None:
        found, self._supply_at = self._slow_read(ids, dxl.SUPPLY, now)
        start = dxl.SUPPLY.address
        readings = [dxl.VOLTAGE.decode(data, start) for data in found.values()]
        if powered := [counts for counts in readings if counts]:
            self._volts = round(fmean(powered) * dxl.VOLTS_PER_COUNT, 3)
        self._supply |= found
        if len(self._supply) == len(SERVO_IDS):
            supply = (self._supply[each] for each in SERVO_IDS)
            self._temps_c = tuple(float(dxl.TEMPERATURE.decode(data, start)) for data in supply)

    def _assess(self) -> BusStatus:
        absent = DEVICE_IDS if self._port_trouble else self._roll.absent
        missing = tuple(each for each in SERVO_IDS if each in absent)
        dark = len(missing) == len(SERVO_IDS)
        return BusStatus(
            volts=None if dark else self._volts,
            temps_c=None if dark else self._temps_c,
            torque_on=self._servos.torque_on,
            imu_model=self._commissioning.imu_model,
            bus=BusHealth(
                consecutive_errors=self._consecutive_errors,
                startup_failures=self._startup_failures,
                missing=missing or None,
                errors=self._errors,
                longest_gap=self._longest_gap or None,
                old_firmware=tuple(sorted(self._commissioning.old_firmware)) or None,
                adopted=tuple(sorted(self._commissioning.adopted)) or None,
            ),
            imu=self._imu.health(missing=IMU_ID in absent),
            faults=tuple(self._faults()),
        )

    def _faults(self) -> list[Fault]:
        if self._port_trouble:
            return [self._port_trouble.of(f"the serial device {self._settings.port}")]
        if self._roll.silent:
            return [fault_text.SILENT.of(fault_text.BUS)]
        troubles = [*self._commissioning.troubles.items(), *self._servos.troubles()]
        if self._imu.frozen:
            troubles.append((IMU_ID, fault_text.FROZEN))
        elif self._imu.overdue:
            troubles.append((IMU_ID, fault_text.NO_ORIENTATION))
        current = [each for each in troubles if each[0] not in self._roll.missing]
        faults = fault_text.name_parts([*self._roll.troubles(), *current])
        return [*faults, fault_text.NOISY.of(fault_text.BUS)] if self._roll.noisy else faults
