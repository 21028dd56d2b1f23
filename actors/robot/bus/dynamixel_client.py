"""Transactions on the bus, through dynamixel-sdk. Every workaround for the SDK is in this file.

| The SDK | Here |
|---|---|
| spins while it waits | sleeps in `poll` |
| waits 34 ms, on the wall clock | waits as `AdaptiveTimeout` says, on the monotonic clock |
| never times out while noise keeps coming | stops listening at the deadline |
| leaves `is_using` set after an exception | has no such flag to set |
| lets `termios.error` out of its flush | drains by reading, and raises only `LineError` |
| drops the stuffing that it adds to a request | stuffs in place |
| unstuffs wrongly after the first escape | unstuffs a copy |
| gives unsigned values, or 0 on failure | gives bytes, or nothing |
| drops the error byte of a group read | refuses data that came with an error |
| checks only a fast reply's last CRC | checks each device's, to learn who broke the chain |
| takes any status from the right ID | demands the right length too |
"""

import time
from collections.abc import Mapping, Sequence

from dynamixel_sdk import COMM_SUCCESS, Protocol2PacketHandler

from actors.robot.bus.adaptive_timeout import AdaptiveTimeout
from actors.robot.bus.serial_port import BusPort
from protocols import dynamixel as dxl
from protocols.dynamixel import Instruction, Register

# Offsets in a packet.
_ID, _LENGTH, _BODY, _ERROR, _DATA = 4, 5, 7, 8, 9
_CRC_SIZE = 2
_BITS_PER_BYTE = 10


class _Port:
    """Stands in for the SDK's PortHandler, under the method names that the SDK calls."""

    is_using = property(lambda _: False, lambda _, __: None)

    def __init__(self, line: BusPort, patience: AdaptiveTimeout) -> None:
        self.baud = dxl.BAUD
        self._line = line
        self._patience = patience
        self._unread = b""
        self._wire_s = self._deadline = 0.0
        self._begun = self._over = False

    def clearPort(self) -> None:  # noqa: N802
        self._unread = b""
        if self._line.receive(0):
            self._patience.heard_late()

    def writePort(self, packet: list[int]) -> int:  # noqa: N802
        return self._line.send(bytes(packet))

    def setPacketTimeout(self, reply_size: int) -> None:  # noqa: N802
        self._wire_s = reply_size * _BITS_PER_BYTE / self.baud
        self._deadline = time.monotonic() + self._wire_s + self._patience.timeout_s
        self._begun = self._over = False

    def isPacketTimeout(self) -> bool:  # noqa: N802
        return self._over and not self._unread

    def readPort(self, size: int) -> bytes:  # noqa: N802
        if size <= 0:
            return b""
        if not self._unread and not self._over:
            self._listen()
        data, self._unread = self._unread[:size], self._unread[size:]
        return data

    def _listen(self) -> None:
        left_s = max(0.0, self._deadline - time.monotonic())
        wait_s = self._wire_s + self._patience.wait_s(self._begun)
        self._unread = self._line.receive(min(wait_s, left_s))
        self._over = not self._unread or left_s == 0
        if not self._begun:
            self._patience.waited(answered=bool(self._unread))
        self._begun = True


class _Packets(Protocol2PacketHandler):  # type: ignore[misc]
    def addStuffing(self, packet: list[int]) -> list[int]:  # noqa: N802
        return _with_body(packet, dxl.stuff(bytes(packet[_BODY:-_CRC_SIZE])))

    def removeStuffing(self, packet: list[int]) -> list[int]:  # noqa: N802
        return _with_body(packet, dxl.unstuff(bytes(packet[_BODY:-_CRC_SIZE])))


def _with_body(packet: list[int], body: bytes) -> list[int]:
    packet[_LENGTH:-_CRC_SIZE] = (len(body) + _CRC_SIZE).to_bytes(2, "little") + body
    return packet


def _data(status: Sequence[int], device_id: int, size: int) -> bytes | None:
    whole = len(status) == _DATA + size + _CRC_SIZE and status[_ID] == device_id
    return bytes(status[_DATA:-_CRC_SIZE]) if whole and not status[_ERROR] & ~dxl.ALERT else None


class DynamixelClient:
    """Each call waits for one time-out at most, and raises nothing but LineError."""

    def __init__(self, line: BusPort, timeout_s: float) -> None:
        self.patience = AdaptiveTimeout(timeout_s)
        self._line = line
        self._port = _Port(line, self.patience)
        self._packets = _Packets()

    def set_baud(self, baud: int) -> None:
        self._port.baud = baud
        self._line.set_baud(baud)

    def ping(self, device_id: int) -> int | None:
        """The device's model number."""
        data = self._ask(device_id, Instruction.PING, b"", dxl.MODEL.size + dxl.FIRMWARE.size)
        return None if data is None else dxl.MODEL.decode(data)

    def write(self, device_id: int, register: Register, value: int) -> bool:
        params = register.address.to_bytes(2, "little") + register.encode(value)
        return self._ask(device_id, Instruction.WRITE, params, 0) is not None

    def reboot(self, device_id: int) -> bool:
        return self._ask(device_id, Instruction.REBOOT, b"", 0) is not None

    def sync_write(self, register: Register, values: Mapping[int, bytes]) -> None:
        """Nothing answers this, so it never waits."""
        params = b"".join(bytes([device_id]) + data for device_id, data in values.items())
        self._packets.syncWriteTxOnly(
            self._port, register.address, register.size, params, len(params)
        )

    def sync_read(self, ids: Sequence[int], register: Register, fast: bool) -> dict[int, bytes]:
        """Devices answer in turn. This is the data of all before the first that failed."""
        sent = self._packets.syncReadTx(
            self._port, register.address, register.size, ids, len(ids), fast
        )
        if sent != COMM_SUCCESS:
            return {}
        return (self._fast_reply if fast else self._plain_replies)(ids, register.size)

    def _ask(self, device_id: int, instruction: int, params: bytes, size: int) -> bytes | None:
        request = [*dxl.HEADER, device_id, 0, 0, instruction, *params, 0, 0]
        status, result, _ = self._packets.txRxPacket(self._port, request)
        return _data(status, device_id, size) if result == COMM_SUCCESS else None

    def _plain_replies(self, ids: Sequence[int], size: int) -> dict[int, bytes]:
        found: dict[int, bytes] = {}
        # After a bad reply the rest are still heard out: the wire carries one talker at a time.
        for turn, device_id in enumerate(ids):
            status, result = self._packets.rxPacket(self._port, False)
            data = _data(status, device_id, size) if result == COMM_SUCCESS else None
            if data is not None and turn == len(found):
                found[device_id] = data
        return found

    def _fast_reply(self, ids: Sequence[int], size: int) -> dict[int, bytes]:
        received, result = self._packets.rxPacket(self._port, True)
        reply = bytes(received)
        stride = 2 + size + _CRC_SIZE
        length = (1 + len(ids) * stride).to_bytes(2, "little")
        if not reply.startswith(dxl.HEADER + bytes([dxl.BROADCAST_ID]) + length):
            return {}
        sound = len(reply) if result == COMM_SUCCESS else self._sound_length(reply, stride)
        found = {}
        for device_id, at in zip(ids, range(_ERROR, sound, stride), strict=False):
            if reply[at] & ~dxl.ALERT or reply[at + 1] != device_id:
                break
            found[device_id] = reply[at + 2 : at + 2 + size]
        return found

    def _sound_length(self, reply: bytes, stride: int) -> int:
        """How much of a damaged fast reply is covered by good CRCs."""
        sound = crc = summed = 0
        for end in range(_ERROR + stride, len(reply) + 1, stride):
            part = reply[summed : end - _CRC_SIZE]
            crc, summed = self._packets.updateCRC(crc, part, len(part)), end - _CRC_SIZE
            if crc != int.from_bytes(reply[summed:end], "little"):
                break
            sound = end
        return sound
