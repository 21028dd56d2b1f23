"""Splits what an MQTT 3.1.1 broker sends into packets, and reads those that carry a message."""

import struct
from typing import NamedTuple

MAX_KEPT_BYTES = 256 * 1024
"""A longer packet is truncated to this size, as MQTT allows 256 MiB. That is still over the size
limit of a flock message, so the truncated packet is dropped rather than parsed."""

PUBLISH = 0x30
PUBACK = 0x40
TYPE_BITS = 0xF0
_QOS_BITS = 0x06
_QOS_1 = 0x02
_RETAIN_BIT = 0x01
_MAX_LENGTH_BYTES = 4


class PacketError(ValueError):
    """The bytes are not MQTT."""


class Publish(NamedTuple):
    topic: str
    payload: bytes
    retained: bool
    acknowledgement: bytes
    """The packet to send in reply. It is empty at QoS 0."""


class PacketSplitter:
    def __init__(self) -> None:
        self._partial = b""
        self._bytes_to_discard = 0

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        """The first byte and the body of each packet that `data` completes. Raises PacketError."""
        discarded = min(self._bytes_to_discard, len(data))
        self._bytes_to_discard -= discarded
        data = self._partial + data[discarded:]
        packets = []
        start = 0
        while header := _read_header(data, start):
            body_start, length = header
            kept_end = body_start + min(length, MAX_KEPT_BYTES)
            if kept_end > len(data):
                break
            packets.append((data[start], data[body_start:kept_end]))
            start = body_start + length
        self._bytes_to_discard += max(0, start - len(data))
        self._partial = data[start:]
        return packets


def _read_header(data: bytes, start: int) -> tuple[int, int] | None:
    """Where a packet's body starts, and its length. None if the header is incomplete."""
    length = 0
    for count, byte in enumerate(data[start + 1 : start + 1 + _MAX_LENGTH_BYTES]):
        length |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return start + 2 + count, length
    if len(data) > start + _MAX_LENGTH_BYTES:
        raise PacketError("a packet's length has more than four bytes")
    return None


def parse_publish(first_byte: int, body: bytes) -> Publish:
    """Raises PacketError. This client never subscribes at QoS 2, so that is an error too."""
    qos_bits = first_byte & _QOS_BITS
    topic_end = 2 + int.from_bytes(body[:2])
    payload_start = topic_end + 2 if qos_bits else topic_end
    if qos_bits > _QOS_1 or payload_start > len(body):
        raise PacketError("a PUBLISH packet is malformed")
    packet_id = body[topic_end:payload_start]
    acknowledgement = struct.pack("BB2s", PUBACK, 2, packet_id) if packet_id else b""
    topic = body[2:topic_end].decode(errors="replace")
    return Publish(topic, body[payload_start:], bool(first_byte & _RETAIN_BIT), acknowledgement)
