"""Emulates a VL53L5CX or VL53L8CX at the I²C level. It ranges only after a correct start-up."""

import errno
import random
import struct
import time

from actors.sensors.depth.vl53 import Vl53

REVISIONS = {"VL53L5CX": 0x02, "VL53L8CX": 0x0C}
FIRMWARE = random.Random(0).randbytes(88_540)
DISTANCES_MM = tuple(range(100, 100 + 64 * 50, 50))
STATUSES = tuple((5, 9, 4, 5, 12)[zone % 5] for zone in range(64))
EMPTY_ZONE = 7


def swap_words(data):
    return b"".join(data[i : i + 4][::-1] for i in range(0, len(data), 4))


class EmulatedChip:
    def __init__(self, model="VL53L8CX", firmware=FIRMWARE):
        self.model = model
        self.firmware = firmware
        self.plugged = True
        self.garbled = False
        self.ranging = False
        self.boot_writes = []
        self.commands = []
        self.blocks = {}
        self.code = bytearray(0x15000)
        self._page = 0
        self._running = False
        self._reply = b""
        self._frames = 0

    def close(self):
        pass

    def write(self, register, data):
        self._acknowledge(data)
        data = bytes(data)
        if register == 0x7FFF:
            self._page = data[0]
        if self._page >= 9 and register != 0x7FFF:
            start = (self._page - 9) * 0x8000 + register
            self.code[start : start + len(data)] = data
        elif self._running and self._page == 2 and register + len(data) == 0x3000:
            self._run_command(data)
        elif (self._page, register, data) == (0, 0x0A, b"\x03"):
            self._running = False
            self.ranging = False
            self.boot_writes = []
            self.code = bytearray(0x15000)
        elif not self._running:
            self.boot_writes.append((self._page, register, data))
            if (self._page, register, data) == (0, 0x0B, b"\x01"):
                self._running = self.code == self.firmware[:0x15000]

    def read(self, register, size):
        self._acknowledge(bytes(size))
        if (self._page, register) == (2, 0) and self.ranging:
            if size == 4:  # Each poll of the frame header finds a new frame.
                self._frames += 1
            return self._frame()[:size]
        memory = {
            (0, 0): bytes([0xF0, REVISIONS[self.model]]),
            (0, 6): b"\x01",
            (1, 0x21): b"\x10" if self.model == "VL53L5CX" else b"\x04",
            (2, 0x2C00): b"\x02\x03" if self._running else b"",
            (2, 0x2C04): self._reply,
            (2, 0x2FFC): b"\x56\xbe\x6b\x24" if self._running else b"",
        }
        return memory.get((self._page, register), b"").ljust(size, b"\0")[:size]

    def _acknowledge(self, data):
        assert len(data) + 2 <= 8192, "i2c-dev carries no more at once"
        if not self.plugged:
            raise OSError(errno.ENXIO, "No such device or address")

    def _run_command(self, command):
        index, size = struct.unpack_from(">2H", command)
        if command == b"\x00\x03\x00\x00":
            self.ranging = self.blocks[0x5450][:2] == b"\x08\x08"
            self.blocks[0x5440] = bytes(8) + struct.pack("<I", len(self._frame()))
        elif command[-4:-2] == b"\x05\x01":
            self.blocks[index] = swap_words(command[4 : 4 + (size >> 4)])
        elif command[-4:] == b"\x00\x02\x00\x08":
            self._reply = command[:4] + swap_words(self.blocks.get(index, b""))
        else:
            self.commands.append(command)
            self._reply = random.Random(1).randbytes(492)

    def _frame(self):
        payloads = {
            0xDB84: bytes(zone != EMPTY_ZONE for zone in range(64)),
            0xDF44: struct.pack("<64h", *(4 * mm for mm in DISTANCES_MM)),
            0xE084: bytes(STATUSES),
            0x54B4: bytes(12),
            0x54C0: bytes(4),
        }
        (enabled,) = struct.unpack_from("<I", self.blocks[0xD970])
        body = b"".join(
            struct.pack("<I", header) + payloads.get(header >> 16, b"")
            for place, header in enumerate(struct.unpack("<12I", self.blocks[0xD980]))
            if enabled >> place & 1
        )
        body = b"\xff" * len(body) if self.garbled else swap_words(body)
        return bytes([self._frames % 255, 5, 5, 0x10]) + bytes(8) + body + bytes(12)


class SlowChip(EmulatedChip):
    """Transfers take as long as at 400 kHz, and much longer while `slow_file` exists."""

    def __init__(self, unplugged_file, slow_file):
        super().__init__()
        self._unplugged_file = unplugged_file
        self._slow_file = slow_file

    def _acknowledge(self, data):
        time.sleep(len(data) * (0.2 / 1024 if self._slow_file.exists() else 9 / 400_000))
        self.plugged = not self._unplugged_file.exists()
        super()._acknowledge(data)


class EmulatedVl53(Vl53):
    """A tofd backend: the real sensor driver, connected to a SlowChip."""

    def connect(self, bus, address):
        return SlowChip(self.layout.root / "unplugged", self.layout.root / "slow")


def install_files(layout, model="VL53L8CX", firmware=FIRMWARE):
    """Create the I²C device file and the firmware file that the sensor driver looks for."""
    for path, data in (
        ("/dev/i2c-3", b""),
        (f"/etc/robot/firmware/{model.lower()}_fw.bin", firmware),
    ):
        layout.resolve(path).parent.mkdir(parents=True, exist_ok=True)
        layout.resolve(path).write_bytes(data)
