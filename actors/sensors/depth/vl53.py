"""Drives ST's VL53L5CX and VL53L8CX depth sensors. Their slow boot yields to the event loop."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from actors.sensors.depth import vl53_protocol as protocol
from actors.sensors.depth.backend import Reading, Sensor, SensorError
from actors.sensors.depth.i2c import I2cDevice
from actors.sensors.depth.spi import SpiDevice
from actors.sensors.depth.vl53_boot_sequences import CHIPS, COMMAND_PAGE, PAGE, Pause, Step, Until
from protocols import tof

CHUNK_BYTES = 1024
"""Small, as the audio codec shares the I²C bus and one chunk occupies it for 0.1 s at 100 kHz."""
POLL_S = 0.01
MAX_POLLS = 200

_FIRST_CODE_PAGE = 9
_PAGE_BYTES = 0x8000
# Registers on the command page.
_STATUS = 0x2C00
_REPLY = 0x2C04
_CHECKSUM = 0x2FFC
_COMMAND_END = 0x3000
# What _STATUS shows when a command has finished, as (byte offset, value).
_DONE = (1, 3)
_CALIBRATION_READ = (0, 2)
_FAULT = 0x7F
_CLOSEST_TARGET = 1


class Vl53(Sensor):
    _device: I2cDevice | SpiDevice
    _found = False
    _frame_number: int | None = None

    def connect(self, bus: Path, address: int) -> I2cDevice | SpiDevice:
        return SpiDevice(bus) if self.settings.link == "spi" else I2cDevice(bus, address)

    def find(self) -> str:
        buses = [path for path in map(self.layout.resolve, self.settings.buses) if path.exists()]
        for bus, address in itertools.product(buses, self.settings.addresses):
            try:
                if self._identify(bus, address):
                    return self._chip.name
            except PermissionError:
                group = "robot" if self.settings.link == "spi" else "i2c"
                raise SensorError(f"may not open {bus}: it must be in the group {group}") from None
            except OSError:
                continue
        why = "none answers on" if buses else "there is no bus at"
        raise SensorError(f"no depth sensor: {why} {' or '.join(self.settings.buses)}")

    async def start(self) -> None:
        image = protocol.load(self.layout.resolve(self.settings.firmware_folder), self._chip.name)
        with self._bus_errors():
            await self._boot(image[protocol.CODE])
            await self._configure(image[protocol.CROSSTALK], image[protocol.DEFAULTS])
            await self._run_steps([(PAGE, 0), (0x09, 5), (PAGE, COMMAND_PAGE)])
            await self._command(protocol.START_RANGING)
            range_data = await self._read_block(protocol.RANGE_DATA, 12)
        if int.from_bytes(range_data[8:10], "little") != protocol.FRAME_BYTES:
            raise SensorError(f"the {self._chip.name}'s firmware is of another version: replace it")

    async def read(self) -> Reading:
        await asyncio.sleep(0.7 / tof.HZ)  # Leave the bus free for most of the frame period.
        with self._bus_errors():
            while protocol.frame_number(self._device.read(0, 4)) in (None, self._frame_number):
                await asyncio.sleep(POLL_S)
            data = self._device.read(0, protocol.FRAME_BYTES)
        self._frame_number = data[0]
        return protocol.parse_frame(data)

    def close(self) -> None:
        if self._found:
            self._device.close()

    def _identify(self, bus: Path, address: int) -> bool:
        with contextlib.ExitStack() as stack:
            device = stack.enter_context(contextlib.closing(self.connect(bus, address)))
            device.write(PAGE, b"\0")
            if chip := CHIPS.get(device.read(0, 2)):
                self._device = device
                self._chip = chip
                self._found = True
                stack.pop_all()
        return self._found

    @contextlib.contextmanager
    def _bus_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"the {self._chip.name} has stopped answering ({error.strerror})"
            raise SensorError(f"{cause}: check its cable") from None

    async def _boot(self, code: bytes) -> None:
        await self._run_steps(self._chip.before_upload)
        for start in range(0, len(code), CHUNK_BYTES):
            page, register = divmod(start, _PAGE_BYTES)
            if register == 0:
                self._device.write(PAGE, bytes([_FIRST_CODE_PAGE + page]))
            self._device.write(register, code[start : start + CHUNK_BYTES])
            await asyncio.sleep(0)
        await self._run_steps(self._chip.after_upload)
        await self._poll(0x06, 1, lambda status: bool(status[0] & 0x81))  # The firmware has booted.
        self._device.write(PAGE, bytes([COMMAND_PAGE]))
        if self._chip.checksum and self._device.read(_CHECKSUM, 4) != self._chip.checksum:
            raise SensorError(f"the {self._chip.name} refused its firmware: replace the file")

    async def _configure(self, crosstalk: bytes, defaults: bytes) -> None:
        await self._command(protocol.READ_CALIBRATION, _CALIBRATION_READ)
        offsets = protocol.offsets_command(self._device.read(_REPLY, protocol.CALIBRATION_BYTES))
        for command in (offsets, crosstalk, defaults):
            await self._command(command)
        await self._write_block(protocol.PIPE_CONTROL, bytes([1, 0, 1, 0]))
        await self._write_block(protocol.SINGLE_RANGE, bytes([1, 0, 0, 0]))
        await self._edit_block(protocol.SPAD_SELECTION, 16, {4: 16, 6: 16, 9: 1})
        await self._edit_block(protocol.ZONE_CONFIG, 8, {0: tof.SIDE, 1: tof.SIDE, 4: 4, 5: 4})
        # ZONE_CONFIG changes the resolution, after which the chip needs its calibration again.
        for command in (offsets, crosstalk):
            await self._command(command)
        await self._edit_block(protocol.RATE, 4, {1: tof.HZ})
        await self._edit_block(protocol.TARGET_ORDER, 4, {0: _CLOSEST_TARGET})
        for index, data in protocol.OUTPUT_BLOCKS.items():
            await self._write_block(index, data)

    async def _run_steps(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if isinstance(step, Pause):
                await asyncio.sleep(step.seconds)
            elif isinstance(step, Until):
                await self._poll(step.register, 1, step.is_met)
            else:
                self._device.write(step[0], bytes([step[1]]))

    async def _poll(self, register: int, size: int, done: Callable[[bytes], bool]) -> bytes:
        for _ in range(MAX_POLLS):
            await asyncio.sleep(POLL_S)
            if done(data := self._device.read(register, size)):
                return data
        raise SensorError(f"the {self._chip.name} did not start: check its supply and firmware")

    async def _command(self, command: bytes, done: tuple[int, int] = _DONE) -> None:
        """Run a command. The firmware starts it when the byte before _COMMAND_END is written."""
        self._device.write(_COMMAND_END - len(command), command)
        offset, value = done
        status = await self._poll(_STATUS, 4, lambda s: s[offset] == value or s[2] >= _FAULT)
        if status[2] >= _FAULT:
            raise SensorError(f"the {self._chip.name}'s firmware reports fault {status[2]:#x}")

    async def _read_block(self, index: int, size: int) -> bytes:
        await self._command(protocol.read_command(index, size))
        return protocol.swap_words(self._device.read(_REPLY, size + 12))[4 : 4 + size]

    async def _write_block(self, index: int, data: bytes) -> None:
        await self._command(protocol.write_command(index, data))

    async def _edit_block(self, index: int, size: int, changes: dict[int, int]) -> None:
        """Change some bytes of a configuration block. `changes` maps offsets to values."""
        data = await self._read_block(index, size)
        edited = bytes(changes.get(offset, old) for offset, old in enumerate(data))
        await self._write_block(index, edited)
