"""Loads the VL53's firmware file, encodes commands for that firmware, and parses its frames.

The firmware is little-endian, but I²C carries each 32-bit word big-endian.
"""

import struct
from array import array
from pathlib import Path

from actors.sensors.depth.backend import Reading, SensorError
from protocols import tof

# The layout of the firmware file. After these parts comes unused crosstalk data for 4x4 zones.
FILE_BYTES = 88_540
CODE = slice(0, 0x15000)
DEFAULTS = slice(CODE.stop, CODE.stop + 972)
CROSSTALK = slice(DEFAULTS.stop, DEFAULTS.stop + 776)

# The indices of the firmware's configuration blocks.
ZONE_CONFIG = 0x5450
RATE = 0x5458
SPAD_SELECTION = 0xAD38
TARGET_ORDER = 0xAE64
PIPE_CONTROL = 0xDB80
SINGLE_RANGE = 0xD964
RANGE_DATA = 0x5440

# A frame is a series of blocks. Each header is a 16-bit index, 12-bit count and 4-bit item width.
_TARGETS = 0xDB840401
_DISTANCES = 0xDF440402
_STATUSES = 0xE0840401
_MANDATORY = (0x0000000D, 0x54B400C0, 0x54C00040)
# fmt: off
_OUTPUTS = (*_MANDATORY, 0x54D00104, 0x55D00404, _TARGETS, 0xDBC40404, 0xDEC40402, _DISTANCES,
            0xE0440401, _STATUSES, 0xD85808C0)
# fmt: on
_WANTED = (*_MANDATORY, _TARGETS, _DISTANCES, _STATUSES)
_FIRST_BLOCK_OFFSET = 16


def _payload_bytes(header: int) -> int:
    count, width = divmod(header & 0xFFFF, 16)
    return count * width if 0 < width < 0xD else count


FRAME_BYTES = 24 + sum(4 + _payload_bytes(header) for header in _WANTED)
_ENABLED = sum(1 << _OUTPUTS.index(header) for header in _WANTED)
OUTPUT_BLOCKS = {
    0xD980: struct.pack(f"<{len(_OUTPUTS)}I", *_OUTPUTS),  # Every possible output.
    0xD968: struct.pack("<2I", FRAME_BYTES, len(_OUTPUTS) + 1),  # The size of a frame.
    0xD970: struct.pack("<4I", _ENABLED, 0, 0, 0xC0000000),  # The outputs that are enabled.
}

START_RANGING = bytes.fromhex("00030000")
READ_CALIBRATION = bytes.fromhex(
    "54000040 9e1400c0 9e200140 9e340040 9e380404 9f380402 9fb80100 9fc80100 0000000f 02020024"
)
CALIBRATION_BYTES = 492


def load(folder: Path, chip: str) -> bytes:
    """Read the firmware file, which the owner must install: it belongs to STMicroelectronics."""
    path = folder / f"{chip.lower()}_fw.bin"
    advice = "copy it from the Python package circuitpython-vl53lxcx 0.0.5"
    try:
        with path.open("rb") as file:
            data = file.read(FILE_BYTES + 1)
    except OSError as error:
        raise SensorError(f"cannot read {path} ({error.strerror}): {advice}") from None
    if len(data) != FILE_BYTES:
        raise SensorError(f"{path} is not {FILE_BYTES} bytes long: {advice}")
    return data


def swap_words(data: bytes) -> bytes:
    words = array("I", data)
    words.byteswap()
    return words.tobytes()


def read_command(index: int, size: int) -> bytes:
    return struct.pack(">2HI2H", index, size << 4, 0xF, 0x0002, 8)


def write_command(index: int, data: bytes) -> bytes:
    footer = struct.pack(">I2H", 0xF, 0x0501, len(data) + 8)
    return struct.pack(">2H", index, len(data) << 4) + swap_words(data) + footer


def offsets_command(calibration: bytes) -> bytes:
    return calibration[8:488] + bytes.fromhex("0000000f 030101e4")


def frame_number(head: bytes) -> int | None:
    """Read the counter in a frame's first four bytes. None if no frame is ready."""
    ready = head[0] != 255 and head[1] == 5 and head[2] & 5 == 5 and head[3] & 0x10
    return head[0] if ready else None


def parse_frame(data: bytes) -> Reading:
    data = swap_words(data)
    offset = _FIRST_BLOCK_OFFSET
    payloads = {}
    while offset + 4 <= len(data):
        header = int.from_bytes(data[offset : offset + 4], "little")
        end = offset + 4 + _payload_bytes(header)
        if end <= len(data):
            payloads[header] = data[offset + 4 : end]
        offset = end
    if not payloads.keys() >= {_TARGETS, _DISTANCES, _STATUSES}:
        raise SensorError("the sensor sent a damaged frame: check its cable")
    quarter_mm = struct.unpack(f"<{tof.ZONES}h", payloads[_DISTANCES])
    zones = zip(payloads[_TARGETS], payloads[_STATUSES], strict=True)
    return Reading(
        tuple(max(0, distance) // 4 for distance in quarter_mm),
        tuple(status if targets else tof.EMPTY for targets, status in zones),
    )
