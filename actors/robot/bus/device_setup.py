"""Checks each device on the servo bus, corrects its EEPROM, and gives a new servo its ID."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from itertools import cycle
from math import inf

from actors.body.joints import IMU_ID, SERVO_IDS
from actors.robot.bus import fault_text
from actors.robot.bus.device_presence import DEVICE_IDS
from actors.robot.bus.dynamixel_client import DynamixelClient
from actors.robot.bus.servo_settings import eeprom_settings, has_far_homing_offset
from protocols import dynamixel as dxl
from protocols.dynamixel import Register
from protocols.robot_settings import BusSettings

SEARCH_PERIOD_S = 0.5
MAX_CORRECTIONS = 3
"""EEPROM wears out, so a servo that keeps losing its settings is corrected only this many times."""

_EEPROM_AND_TORQUE = Register("EEPROM and torque", 0, dxl.TORQUE.end)


class DeviceSetup:
    def __init__(
        self,
        settings: BusSettings,
        client: DynamixelClient,
        reboot: Callable[[tuple[int, ...]], None],
    ) -> None:
        self.imu_model: int | None = None
        self.faults: dict[int, fault_text.FaultText] = {}
        self.locked: set[int] = set()
        """Servos with wrong settings, which cannot be corrected until their torque is off."""
        self.firmwares: dict[int, int] = {}
        self.old_firmware: set[int] = set()
        self.adopted: set[int] = set()
        self._settings = settings
        self._client = client
        self._reboot = reboot
        self._unchecked = set(DEVICE_IDS)
        self._pending_writes: deque[tuple[int, Register, int]] = deque()
        self._corrections: Counter[int] = Counter()
        self._bauds = cycle((dxl.BAUD, dxl.FACTORY_BAUD))
        self.next_search_at = -inf

    @property
    def done(self) -> bool:
        return not self._unchecked

    @property
    def can_read_fast(self) -> bool:
        return self.done and not self.old_firmware

    def recheck(self, ids: Iterable[int]) -> None:
        """Check these IDs again, for example because the device may have been replaced."""
        self._unchecked.update(ids)

    def step(self) -> bool:
        """Write one correction, or else read all unchecked devices. False if one did not answer."""
        if self._pending_writes:
            return self._correct(*self._pending_writes.popleft())
        if IMU_ID in self._unchecked:
            if (model := self._client.ping(IMU_ID)) is None:
                return False
            self.imu_model = model
            self._unchecked.remove(IMU_ID)
        ids = [each for each in SERVO_IDS if each in self._unchecked]
        eeproms = self._client.sync_read(ids, _EEPROM_AND_TORQUE, fast=False) if ids else {}
        for servo_id, eeprom in eeproms.items():
            self._check(servo_id, eeprom)
        return len(eeproms) == len(ids)

    def adopt(self, vacant_id: int, now: float) -> None:
        """Look for a new servo at the factory ID, and take one step towards making it `vacant_id`.

        One call sets the servo's baud rate, and a later call sets its ID. The ID is set last,
        because the search finds a servo only while it has the factory ID.
        """
        self.next_search_at = now + SEARCH_PERIOD_S
        baud = next(self._bauds)
        self._client.timeout.expect_silence()
        self._client.set_baud(baud)
        if self._client.ping(dxl.FACTORY_ID) in dxl.XL330_MODELS:
            if baud == dxl.BAUD:
                self._client.write(dxl.FACTORY_ID, dxl.ID, vacant_id)
                self.adopted.add(vacant_id)
            else:
                self._client.write(dxl.FACTORY_ID, dxl.BAUD_RATE, dxl.BAUD_CODES[dxl.BAUD])
            self._corrections.pop(vacant_id, None)
        self._client.set_baud(dxl.BAUD)

    def _correct(self, servo_id: int, register: Register, value: int) -> bool:
        written = self._client.write(servo_id, register, value)
        if not self._pending_writes or self._pending_writes[0][0] != servo_id:
            # That was this servo's last correction. Under its old SHUTDOWN register value it may
            # have latched an error that keeps torque off, and only a reboot clears that.
            self._reboot((servo_id,))
        return written

    def _check(self, servo_id: int, eeprom: bytes) -> None:
        self.faults.pop(servo_id, None)
        self.locked.discard(servo_id)
        self.old_firmware.discard(servo_id)
        self.firmwares[servo_id] = dxl.FIRMWARE.decode(eeprom)
        if not dxl.reads_fast(self.firmwares[servo_id]):
            self.old_firmware.add(servo_id)
        is_new = servo_id in self.adopted
        required = eeprom_settings(self._settings, servo_id, eeprom, is_new=is_new)
        wrong = [each for each, value in required.items() if each.decode(eeprom) != value]
        wrong_angle = dxl.HOMING_OFFSET in wrong

        if dxl.MODEL.decode(eeprom) not in dxl.XL330_MODELS:
            self.faults[servo_id] = fault_text.WRONG_MODEL
        elif not wrong:
            self._corrections.pop(servo_id, None)
            if has_far_homing_offset(servo_id, eeprom):
                self.faults[servo_id] = fault_text.FAR_HOMING_OFFSET
        elif dxl.TORQUE.decode(eeprom):
            self.faults[servo_id] = fault_text.locked_by_torque(wrong, disabling=wrong_angle)
            self.locked.add(servo_id)
        elif self._corrections[servo_id] >= MAX_CORRECTIONS:
            self.faults[servo_id] = fault_text.correction_failed(wrong, disabling=wrong_angle)
        else:
            self.faults[servo_id] = fault_text.being_corrected(wrong)
            self._corrections[servo_id] += 1
            self._pending_writes.extend((servo_id, each, required[each]) for each in wrong)
            return
        self._unchecked.remove(servo_id)
