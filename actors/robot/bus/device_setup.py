"""Checks each device that appears on the bus, corrects its EEPROM and adopts a new servo."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from itertools import cycle

from actors.body.joints import IMU_ID, SERVO_IDS
from actors.robot.bus import fault_text
from actors.robot.bus.dynamixel_client import DynamixelClient
from actors.robot.bus.presence import DEVICE_IDS
from protocols import dynamixel as dxl
from protocols.dynamixel import Register

SEARCH_PERIOD_S = 0.5
MAX_CORRECTIONS = 3
"""EEPROM wears out, so a servo that forgets is not written for ever."""

_EEPROM_AND_TORQUE = Register("EEPROM and torque", 0, dxl.TORQUE.end)


class DeviceSetup:
    def __init__(self, wire: DynamixelClient, reboot: Callable[[tuple[int, ...]], None]) -> None:
        self.imu_model: int | None = None
        self.troubles: dict[int, fault_text.FaultText] = {}
        self.locked: set[int] = set()
        """Servos to check again once their torque is off."""
        self.old_firmware: set[int] = set()
        self.adopted: set[int] = set()
        self._wire = wire
        self._reboot = reboot
        self._unchecked = set(DEVICE_IDS)
        self._writes: deque[tuple[int, Register, int]] = deque()
        self._corrections: Counter[int] = Counter()
        self._bauds = cycle((dxl.BAUD, dxl.FACTORY_BAUD))
        self._search_at = float("-inf")

    @property
    def done(self) -> bool:
        return not self._unchecked

    @property
    def can_read_fast(self) -> bool:
        return self.done and not self.old_firmware

    def doubt(self, ids: Iterable[int]) -> None:
        """Whatever answers to these IDs next may be another device."""
        self._unchecked.update(ids)

    def step(self) -> bool:
        """Make one correction, or check all who need it. Returns whether the bus answered."""
        if self._writes:
            return self._correct(*self._writes.popleft())
        if IMU_ID in self._unchecked:
            if (model := self._wire.ping(IMU_ID)) is None:
                return False
            self.imu_model = model
            self._unchecked.remove(IMU_ID)
        ids = [each for each in SERVO_IDS if each in self._unchecked]
        tables = self._wire.sync_read(ids, _EEPROM_AND_TORQUE, fast=False) if ids else {}
        for servo_id, table in tables.items():
            self._check(servo_id, table)
        return len(tables) == len(ids)

    def search_due(self, now: float) -> bool:
        return now >= self._search_at

    def adopt(self, vacant_id: int, now: float) -> None:
        """Look for a servo with factory settings, and bring it one step nearer to `vacant_id`.

        The ID changes last, so that a servo left half-way is still found by the next search.
        """
        self._search_at = now + SEARCH_PERIOD_S
        baud = next(self._bauds)
        self._wire.patience.hurry()
        self._wire.set_baud(baud)
        if self._wire.ping(dxl.FACTORY_ID) in dxl.XL330_MODELS:
            if baud == dxl.BAUD:
                self._wire.write(dxl.FACTORY_ID, dxl.ID, vacant_id)
                self.adopted.add(vacant_id)
            else:
                self._wire.write(dxl.FACTORY_ID, dxl.BAUD_RATE, dxl.BAUD_CODES[dxl.BAUD])
            self._corrections.pop(vacant_id, None)
        self._wire.set_baud(dxl.BAUD)

    def _correct(self, servo_id: int, register: Register, value: int) -> bool:
        written = self._wire.write(servo_id, register, value)
        if not self._writes or self._writes[0][0] != servo_id:
            # The old shutdown mask may have tripped it, and only a reboot clears that.
            self._reboot((servo_id,))
        return written

    def _check(self, servo_id: int, table: bytes) -> None:
        self.troubles.pop(servo_id, None)
        self.locked.discard(servo_id)
        self.old_firmware.discard(servo_id)
        if dxl.FIRMWARE.decode(table) < dxl.FAST_READ_FIRMWARE:
            self.old_firmware.add(servo_id)
        required = dxl.required_settings(servo_id)
        wrong = [each for each, value in required.items() if each.decode(table) != value]
        misreads = dxl.HOMING_OFFSET in wrong

        if dxl.MODEL.decode(table) not in dxl.XL330_MODELS:
            self.troubles[servo_id] = fault_text.WRONG_MODEL
        elif not wrong:
            self._corrections.pop(servo_id, None)
        elif dxl.TORQUE.decode(table):
            self.troubles[servo_id] = fault_text.locked(wrong, disabling=misreads)
            self.locked.add(servo_id)
        elif self._corrections[servo_id] >= MAX_CORRECTIONS:
            self.troubles[servo_id] = fault_text.stubborn(wrong, disabling=misreads)
        else:
            self.troubles[servo_id] = fault_text.being_set_up(wrong)
            self._corrections[servo_id] += 1
            self._writes.extend((servo_id, each, required[each]) for each in wrong)
            return
        self._unchecked.remove(servo_id)
