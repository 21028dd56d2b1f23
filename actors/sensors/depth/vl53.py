"""ST's VL53L5CX and VL53L8CX. Every wait is awaited, so tofd answers while the firmware loads."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from actors.sensors.depth import firmware, vl53_firmware
from actors.sensors.depth.backend import Reading, Sensor, SensorError
from actors.sensors.depth.i2c import I2cDevice, Registers
from actors.sensors.depth.vl53_boot_sequences import CHIPS, COMMAND_PAGE, PAGE, Pause, Step, Until
from protocols import tof

CHUNK_BYTES = 1024
"""A tenth of a second at 100 kHz, for which the audio codec cannot have the bus."""
POLL_S = 0.01
MAX_POLLS = 200

_FIRST_CODE_PAGE, _PAGE_BYTES = 9, 0x8000
_STATUS, _REPLY, _CHECKSUM, _COMMAND_END = 0x2C00, 0x2C04, 0x2FFC, 0x3000
_DONE, _CALIBRATION_READ, _FAULT = (1, 3), (0, 2), 0x7F
_CLOSEST_TARGET = 1


class Vl53(Sensor):
    _bus: Registers
    _found = False
    _frame_number: int | None = None

    def connect(self, bus: Path, address: int) -> Registers:
        return I2cDevice(bus, address)

    def find(self) -> str:
        buses = [path for path in map(self.layout.resolve, self.settings.buses) if path.exists()]
        for bus, address in itertools.product(buses, self.settings.addresses):
            try:
                if self._identify(bus, address):
                    return self._chip.name
            except PermissionError:
                raise SensorError(f"may not open {bus}: tofd needs the group i2c") from None
            except OSError:
                continue
        why = "none answers on" if buses else "there is no bus at"
        raise SensorError(f"no depth sensor: {why} {' or '.join(self.settings.buses)}")

    async def start(self) -> None:
        files = firmware.load(self.layout.resolve(self.settings.firmware_folder), self._chip.name)
        with self._transfers():
            await self._boot(files.code)
            await self._configure(files)
            await self._perform([(PAGE, 0), (0x09, 5), (PAGE, COMMAND_PAGE)])
            await self._command(vl53_firmware.START_RANGING)
            promised = int.from_bytes(
                (await self._get(vl53_firmware.RANGE_DATA, 12))[8:10], "little"
            )
        if promised != vl53_firmware.FRAME_BYTES:
            raise SensorError(f"the {self._chip.name}'s firmware is of another version: replace it")

    async def read(self) -> Reading:
        await asyncio.sleep(0.7 / tof.HZ)
        with self._transfers():
            while vl53_firmware.frame_number(self._bus.read(0, 4)) in (None, self._frame_number):
                await asyncio.sleep(POLL_S)
            data = self._bus.read(0, vl53_firmware.FRAME_BYTES)
        self._frame_number = data[0]
        return vl53_firmware.parse_frame(data)

    def close(self) -> None:
        if self._found:
            self._bus.close()

    def _identify(self, bus: Path, address: int) -> bool:
        with contextlib.ExitStack() as stack:
            device = stack.enter_context(contextlib.closing(self.connect(bus, address)))
            device.write(PAGE, b"\0")
            if chip := CHIPS.get(device.read(0, 2)):
                self._bus, self._chip, self._found = device, chip, True
                stack.pop_all()
        return self._found

    @contextlib.contextmanager
    def _transfers(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"the {self._chip.name} has stopped answering ({error.strerror})"
            raise SensorError(f"{cause}: check its cable") from None

    async def _boot(self, code: bytes) -> None:
        await self._perform(self._chip.before_upload)
        for start in range(0, len(code), CHUNK_BYTES):
            page, register = divmod(start, _PAGE_BYTES)
            if register == 0:
                self._bus.write(PAGE, bytes([_FIRST_CODE_PAGE + page]))
            self._bus.write(register, code[start : start + CHUNK_BYTES])
            await asyncio.sleep(0)
        await self._perform(self._chip.after_upload)
        await self._poll(0x06, 1, lambda status: bool(status[0] & 0x81))
        await self._perform([(PAGE, COMMAND_PAGE)])
        if self._chip.checksum and self._bus.read(_CHECKSUM, 4) != self._chip.checksum:
            raise SensorError(f"the {self._chip.name} refused its firmware: replace the file")

    async def _configure(self, files: firmware.Firmware) -> None:
        await self._command(vl53_firmware.READ_CALIBRATION, _CALIBRATION_READ)
        offsets = vl53_firmware.offsets_command(
            self._bus.read(_REPLY, vl53_firmware.CALIBRATION_BYTES)
        )
        for command in (offsets, files.crosstalk, files.defaults):
            await self._command(command)
        await self._set(vl53_firmware.PIPE_CONTROL, bytes([1, 0, 1, 0]))
        await self._set(vl53_firmware.SINGLE_RANGE, bytes([1, 0, 0, 0]))
        await self._amend(vl53_firmware.SPAD_SELECTION, 16, {4: 16, 6: 16, 9: 1})
        await self._amend(vl53_firmware.ZONE_CONFIG, 8, {0: tof.SIDE, 1: tof.SIDE, 4: 4, 5: 4})
        for command in (offsets, files.crosstalk):  # A change of resolution needs them afresh.
            await self._command(command)
        await self._amend(vl53_firmware.RATE, 4, {1: tof.HZ})
        await self._amend(vl53_firmware.TARGET_ORDER, 4, {0: _CLOSEST_TARGET})
        for index, data in vl53_firmware.OUTPUT_CHOICE.items():
            await self._set(index, data)

    async def _perform(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if isinstance(step, Pause):
                await asyncio.sleep(step.seconds)
            elif isinstance(step, Until):
                await self._until(step)
            else:
                self._bus.write(step[0], bytes([step[1]]))

    async def _until(self, step: Until) -> None:
        await self._poll(step.register, 1, lambda data: data[0] & step.mask == step.value)

    async def _poll(self, register: int, size: int, done: Callable[[bytes], bool]) -> bytes:
        for _ in range(MAX_POLLS):
            await asyncio.sleep(POLL_S)
            if done(data := self._bus.read(register, size)):
                return data
        raise SensorError(f"the {self._chip.name} did not start: check its supply and firmware")

    async def _command(self, command: bytes, done: tuple[int, int] = _DONE) -> None:
        """The firmware acts when the last byte of its mailbox is written."""
        self._bus.write(_COMMAND_END - len(command), command)
        place, value = done
        status = await self._poll(_STATUS, 4, lambda s: s[place] == value or s[2] >= _FAULT)
        if status[2] >= _FAULT:
            raise SensorError(f"the {self._chip.name}'s firmware reports fault {status[2]:#x}")

    async def _get(self, index: int, size: int) -> bytes:
        await self._command(vl53_firmware.read_command(index, size))
        return vl53_firmware.swapped(self._bus.read(_REPLY, size + 12))[4 : 4 + size]

    async def _set(self, index: int, data: bytes) -> None:
        await self._command(vl53_firmware.write_command(index, data))

    async def _amend(self, index: int, size: int, changes: dict[int, int]) -> None:
        data = await self._get(index, size)
        await self._set(index, bytes(changes.get(place, old) for place, old in enumerate(data)))
