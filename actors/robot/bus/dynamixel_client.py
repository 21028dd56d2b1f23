"""Sends requests on the servo bus through dynamixel-sdk, and holds all workarounds for that SDK.

| The SDK | This module |
|---|---|
| busy-waits for a reply | sleeps in `poll` |
| waits 34 ms, on the wall clock | uses `AdaptiveTimeout` and the monotonic clock |
| never times out while noise keeps arriving | stops reading at the deadline |
| leaves `is_using` set after an exception | makes `is_using` always false |
| lets `termios.error` escape from its flush | flushes by reading, and raises only OSError |
| byte-stuffs (escapes) a copy of a request, but sends the original | stuffs it in place |
| unstuffs a reply wrongly after its first escape | unstuffs with `dxl.unstuff` |
| returns unsigned values, or 0 on failure | returns bytes, or nothing on failure |
| ignores the error byte of a group read | rejects data that came with an error |
| checks only the last CRC of a fast read | checks each device's CRC, to find the one that failed |
| accepts any status packet with the right ID | also requires the right length |
| builds and checks packets a byte at a time | frames each tick's packets itself, with fastcrc |
"""

import struct
import time
from collections.abc import Mapping, Sequence

from dynamixel_sdk import COMM_SUCCESS, Protocol2PacketHandler
from fastcrc import crc16

from actors.robot.bus.adaptive_timeout import AdaptiveTimeout
from actors.robot.bus.serial_port import SerialPort
from protocols import dynamixel as dxl
from protocols.dynamixel import Instruction, Register

# Offsets in a packet.
_ID, _LENGTH, _BODY, _ERROR, _DATA = 4, 5, 7, 8, 9
_CRC_SIZE = 2
_STATUS_OVERHEAD = _DATA + _CRC_SIZE
_BITS_PER_BYTE = 10
_PREAMBLE = struct.Struct("<4sBH")
"""The header, an ID, and the length of all that follows."""
_STATUS = bytes([Instruction.STATUS])
_GROUP_REQUEST = struct.Struct("<BHH")
"""An instruction, and a register's address and size."""


class _SdkPort:
    """Stands in for the SDK's PortHandler, and so has the method names that the SDK calls."""

    is_using = property(lambda _: False, lambda _, __: None)

    def __init__(self, port: SerialPort, timeout: AdaptiveTimeout) -> None:
        self.baud = dxl.BAUD
        self._port = port
        self._timeout = timeout
        self._unread = b""
        self.setPacketTimeout(0)

    def clearPort(self) -> None:  # noqa: N802
        self._unread = b""
        if self._port.receive(0):
            self._timeout.record_late_reply()

    def writePort(self, packet: list[int]) -> int:  # noqa: N802
        return self._port.send(bytes(packet))

    def setPacketTimeout(self, reply_size: int) -> None:  # noqa: N802
        self._transfer_s = reply_size * _BITS_PER_BYTE / self.baud
        self._deadline = time.monotonic() + self._transfer_s + self._timeout.full_s
        self._reply_begun = False
        self._reply_ended = False

    def isPacketTimeout(self) -> bool:  # noqa: N802
        return self._reply_ended and not self._unread

    def readPort(self, size: int) -> bytes:  # noqa: N802
        if size <= 0:
            return b""
        if not self._unread and not self._reply_ended:
            self._receive()
        data, self._unread = self._unread[:size], self._unread[size:]
        return data

    def read_packet(self, start: bytes, size: int) -> bytes:
        """The packet that begins with `start`, or as much of it as arrives in time."""
        packet = b""
        while len(packet) < size and not self._reply_ended:
            self._receive()
            packet += self._unread
            at = packet.find(start)
            packet = packet[at:] if at >= 0 else packet[1 - len(start) :]
        return packet[:size]

    def _receive(self) -> None:
        left_s = max(0.0, self._deadline - time.monotonic())
        wait_s = self._transfer_s + self._timeout.wait_s(self._reply_begun)
        self._unread = self._port.receive(min(wait_s, left_s))
        self._reply_ended = not self._unread or left_s == 0
        if not self._reply_begun:
            self._timeout.record(answered=bool(self._unread))
        self._reply_begun = True


class _PacketHandler(Protocol2PacketHandler):  # type: ignore[misc]
    def addStuffing(self, packet: list[int]) -> list[int]:  # noqa: N802
        return _with_body(packet, dxl.stuff(bytes(packet[_BODY:-_CRC_SIZE])))

    def removeStuffing(self, packet: list[int]) -> list[int]:  # noqa: N802
        return _with_body(packet, dxl.unstuff(bytes(packet[_BODY:-_CRC_SIZE])))


def _with_body(packet: list[int], body: bytes) -> list[int]:
    packet[_LENGTH:-_CRC_SIZE] = (len(body) + _CRC_SIZE).to_bytes(2, "little") + body
    return packet


def _payload(status: Sequence[int], device_id: int, size: int) -> bytes | None:
    complete = len(status) == _STATUS_OVERHEAD + size and status[_ID] == device_id
    return bytes(status[_DATA:-_CRC_SIZE]) if complete and not status[_ERROR] & ~dxl.ALERT else None


class DynamixelClient:
    """Each call waits for at most one timeout, and raises only OSError."""

    def __init__(self, port: SerialPort, timeout_s: float) -> None:
        self.timeout = AdaptiveTimeout(timeout_s)
        self._serial = port
        self._port = _SdkPort(port, self.timeout)
        self._packets = _PacketHandler()

    def set_baud(self, baud: int) -> None:
        self._port.baud = baud
        self._serial.set_baud(baud)

    def ping(self, device_id: int) -> int | None:
        """The device's model number, or None if it does not answer."""
        data = self._request(device_id, Instruction.PING, b"", dxl.MODEL.size + dxl.FIRMWARE.size)
        return None if data is None else dxl.MODEL.decode(data)

    def write(self, device_id: int, register: Register, value: int) -> bool:
        params = register.address.to_bytes(2, "little") + register.encode(value)
        return self._request(device_id, Instruction.WRITE, params, 0) is not None

    def reboot(self, device_id: int) -> bool:
        return self._request(device_id, Instruction.REBOOT, b"", 0) is not None

    def sync_write(self, register: Register, values: Mapping[int, bytes]) -> None:
        """Devices do not answer a sync write, so this never waits."""
        params = b"".join([b"%c%b" % id_and_data for id_and_data in values.items()])
        self._broadcast(Instruction.SYNC_WRITE, register, params)

    def sync_read(self, ids: Sequence[int], register: Register, fast: bool) -> dict[int, bytes]:
        """Read a register from each device, in the order of `ids`.

        The result omits the first device that failed to answer correctly, and all later ones.
        """
        instruction = Instruction.FAST_SYNC_READ if fast else Instruction.SYNC_READ
        self._port.clearPort()
        if not self._broadcast(instruction, register, bytes(ids)):
            return {}
        self._port.setPacketTimeout((_STATUS_OVERHEAD + register.size) * len(ids))
        return (self._read_fast_reply if fast else self._read_plain_replies)(ids, register.size)

    def _broadcast(self, instruction: int, register: Register, params: bytes) -> bool:
        """False if the request did not fit in the kernel's buffer."""
        body = dxl.stuff(_GROUP_REQUEST.pack(instruction, register.address, register.size) + params)
        packet = _PREAMBLE.pack(dxl.HEADER, dxl.BROADCAST_ID, len(body) + _CRC_SIZE) + body
        packet += _crc(packet)
        return self._serial.send(packet) == len(packet)

    def _request(self, device_id: int, instruction: int, params: bytes, size: int) -> bytes | None:
        request = [*dxl.HEADER, device_id, 0, 0, instruction, *params, 0, 0]
        status, result, _ = self._packets.txRxPacket(self._port, request)
        return _payload(status, device_id, size) if result == COMM_SUCCESS else None

    def _read_plain_replies(self, ids: Sequence[int], size: int) -> dict[int, bytes]:
        found: dict[int, bytes] = {}
        # Keep reading after a bad reply, or the next request would collide with the later replies.
        for index, device_id in enumerate(ids):
            status, result = self._packets.rxPacket(self._port, False)
            data = _payload(status, device_id, size) if result == COMM_SUCCESS else None
            if data is not None and index == len(found):
                found[device_id] = data
        return found

    def _read_fast_reply(self, ids: Sequence[int], size: int) -> dict[int, bytes]:
        stride = 2 + size + _CRC_SIZE  # Each device sends an error byte, its ID, data and a CRC.
        length = 1 + len(ids) * stride
        start = _PREAMBLE.pack(dxl.HEADER, dxl.BROADCAST_ID, length) + _STATUS
        reply = self._port.read_packet(start, _PREAMBLE.size + length)
        valid = _valid_length(reply, stride)
        found = {}
        for device_id, at in zip(ids, range(_ERROR, valid, stride), strict=False):
            if reply[at] & ~dxl.ALERT or reply[at + 1] != device_id:
                break
            found[device_id] = reply[at + 2 : at + 2 + size]
        return found


def _crc(data: bytes) -> bytes:
    """Protocol 2.0's CRC is the one that is catalogued as CRC-16/UMTS."""
    return crc16.umts(data).to_bytes(_CRC_SIZE, "little")


def _valid_length(reply: bytes, stride: int) -> int:
    """How much of a fast reply is correct. Each device's CRC covers all that came before it."""
    for end in reversed(range(_ERROR + stride, len(reply) + 1, stride)):
        if _crc(reply[: end - _CRC_SIZE]) == reply[end - _CRC_SIZE : end]:
            return end
    return 0
