"""Builds and parses Dynamixel Protocol 2.0 packets for the emulated devices.

Its framing and CRC code is separate from the servo driver's, so it can expose the driver's bugs.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from protocols.dynamixel import BROADCAST_ID, HEADER, Instruction, stuff, unstuff

_PREAMBLE_SIZE = len(HEADER) + 3
_MAX_LENGTH = 1024


def _crc_of_byte(byte: int) -> int:
    value = byte << 8
    for _ in range(8):
        value = (value << 1 ^ (0x8005 if value & 0x8000 else 0)) & 0xFFFF
    return value


_CRC_TABLE = tuple(map(_crc_of_byte, range(256)))


def crc(data: bytes, value: int = 0) -> int:
    for byte in data:
        value = (value << 8 & 0xFFFF) ^ _CRC_TABLE[value >> 8 ^ byte]
    return value


class InstructionPacket(NamedTuple):
    device_id: int
    instruction: int
    params: bytes


class StatusPacket(NamedTuple):
    device_id: int
    error: int
    data: bytes = b""


def packet(device_id: int, instruction: int, params: bytes = b"") -> bytes:
    body = stuff(bytes([instruction]) + params)
    start = _preamble(device_id, len(body) + 2) + body
    return start + crc(start).to_bytes(2, "little")


def status(answer: StatusPacket) -> bytes:
    return packet(answer.device_id, Instruction.STATUS, bytes([answer.error]) + answer.data)


def fast_status(answers: Sequence[StatusPacket], asked: int, size: int) -> bytes:
    """The reply to a fast sync read. Its length field assumes that all `asked` devices answer."""
    reply = b""
    running_crc = 0
    lead = _preamble(BROADCAST_ID, 1 + asked * (size + 4)) + bytes([Instruction.STATUS])
    for answer in answers:
        part = lead + bytes([answer.error, answer.device_id]) + answer.data.ljust(size, b"\0")
        running_crc = crc(part, running_crc)
        check = running_crc.to_bytes(2, "little")
        running_crc = crc(check, running_crc)
        reply += part + check
        lead = b""
    return reply


def _preamble(device_id: int, length: int) -> bytes:
    return HEADER + bytes([device_id]) + length.to_bytes(2, "little")


class Deframer:
    """Extracts valid requests from a byte stream, skipping noise and truncated packets."""

    def __init__(self) -> None:
        self._pending = b""

    def feed(self, data: bytes) -> Iterator[InstructionPacket]:
        self._pending += data
        while (start := self._pending.find(HEADER)) >= 0:
            self._pending = self._pending[start:]
            pending = self._pending
            length = int.from_bytes(pending[_PREAMBLE_SIZE - 2 : _PREAMBLE_SIZE], "little")
            end = _PREAMBLE_SIZE + length
            # A packet's body never contains HEADER, so finding one means the packet was cut short.
            truncated = pending.find(HEADER, 1, end) >= 0
            if len(pending) < end and length <= _MAX_LENGTH and not truncated:
                return
            check = int.from_bytes(pending[end - 2 : end], "little")
            if 3 <= length <= len(pending) - _PREAMBLE_SIZE and crc(pending[: end - 2]) == check:
                body = unstuff(pending[_PREAMBLE_SIZE : end - 2])
                self._pending = pending[end:]
                yield InstructionPacket(pending[len(HEADER)], body[0], body[1:])
            else:
                self._pending = pending[1:]
        self._pending = self._pending[1 - len(HEADER) :]
