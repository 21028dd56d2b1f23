"""The blocks of data that the sensor's firmware takes and gives. No I/O.

The firmware is little-endian, but the bus carries each 32-bit word big-endian.
"""

import struct
from array import array

from actors.sensors.depth.backend import Reading, SensorError
from protocols import tof

ZONE_CONFIG, RATE, SPAD_SELECTION, TARGET_ORDER = 0x5450, 0x5458, 0xAD38, 0xAE64
PIPE_CONTROL, SINGLE_RANGE, RANGE_DATA = 0xDB80, 0xD964, 0x5440
OUTPUT_LIST, OUTPUT_CONFIG, OUTPUT_ENABLES = 0xD980, 0xD968, 0xD970

# A block's header is its index, then a count in 12 bits and an item's width in 4.
_TARGETS, _DISTANCES, _STATUSES = 0xDB840401, 0xDF440402, 0xE0840401
_ALWAYS = (0x0000000D, 0x54B400C0, 0x54C00040)
# fmt: off
_OUTPUTS = (*_ALWAYS, 0x54D00104, 0x55D00404, _TARGETS, 0xDBC40404, 0xDEC40402, _DISTANCES,
            0xE0440401, _STATUSES, 0xD85808C0)
# fmt: on
_WANTED = (*_ALWAYS, _TARGETS, _DISTANCES, _STATUSES)
_FIRST_BLOCK = 16


def _payload_bytes(header: int) -> int:
    count, width = header >> 4 & 0xFFF, header & 0xF
    return count * width if 0 < width < 0xD else count


FRAME_BYTES = 24 + sum(4 + _payload_bytes(header) for header in _WANTED)
_ENABLED = sum(1 << _OUTPUTS.index(header) for header in _WANTED)
OUTPUT_CHOICE = {
    OUTPUT_LIST: struct.pack(f"<{len(_OUTPUTS)}I", *_OUTPUTS),
    OUTPUT_CONFIG: struct.pack("<2I", FRAME_BYTES, len(_OUTPUTS) + 1),
    OUTPUT_ENABLES: struct.pack("<4I", _ENABLED, 0, 0, 0xC0000000),
}

START_RANGING = bytes.fromhex("00030000")
READ_CALIBRATION = bytes.fromhex(
    "54000040 9e1400c0 9e200140 9e340040 9e380404 9f380402 9fb80100 9fc80100 0000000f 02020024"
)
CALIBRATION_BYTES = 492


def swapped(data: bytes) -> bytes:
    words = array("I", data)
    words.byteswap()
    return words.tobytes()


def read_command(index: int, size: int) -> bytes:
    return struct.pack(">2HI2H", index, size << 4, 0xF, 0x0002, 8)


def write_command(index: int, data: bytes) -> bytes:
    footer = struct.pack(">I2H", 0xF, 0x0501, len(data) + 8)
    return struct.pack(">2H", index, len(data) << 4) + swapped(data) + footer


def offsets_command(calibration: bytes) -> bytes:
    return calibration[8:488] + bytes.fromhex("0000000f 030101e4")


def frame_number(head: bytes) -> int | None:
    """From a frame's first four bytes. None while there is no whole frame."""
    whole = head[0] != 255 and head[1] == 5 and head[2] & 5 == 5 and head[3] & 0x10
    return head[0] if whole else None


def parse_frame(data: bytes) -> Reading:
    data, offset, payloads = swapped(data), _FIRST_BLOCK, {}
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
