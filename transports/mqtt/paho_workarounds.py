"""Replaces paho's reading of packets, which has no size limit and is slow.

For each message paho makes four reads and a new `threading.Condition`, and it acknowledges each in
a write of its own. That costs twice as much as everything that a flock member does with it.
"""

import time

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.exception import MalformedPacket

from transports.mqtt import packets

_READ_BYTES = 64 * 1024
"""Each read must take a whole TLS record. Any remainder would wait inside the TLS library, where
the event loop cannot see that there is data to read."""


class BufferedClient(Client):
    """`loop_read` reads the socket once. Its messages go to `take_messages`, not `on_message`."""

    def __init__(self, client_id: str) -> None:
        super().__init__(CallbackAPIVersion.VERSION2, client_id)
        self._splitter = packets.PacketSplitter()
        self._messages: list[packets.Publish] = []

    def take_messages(self) -> list[packets.Publish]:
        messages, self._messages = self._messages, []
        if acknowledgements := b"".join(message.acknowledgement for message in messages):
            self._packet_queue(packets.PUBACK, acknowledgements, mid=0, qos=1)
        return messages

    def _packet_read(self) -> MQTTErrorCode:
        try:
            data = self._sock_recv(_READ_BYTES)
        except BlockingIOError:
            return MQTTErrorCode.MQTT_ERR_AGAIN
        except OSError:
            return MQTTErrorCode.MQTT_ERR_CONN_LOST
        if not data:
            return MQTTErrorCode.MQTT_ERR_CONN_LOST
        self._last_bytes_received = time.monotonic()
        try:
            return self._handle_packets(data)
        except (packets.PacketError, MalformedPacket):
            return MQTTErrorCode.MQTT_ERR_PROTOCOL

    def _handle_packets(self, data: bytes) -> MQTTErrorCode:
        for first_byte, body in self._splitter.feed(data):
            if first_byte & packets.TYPE_BITS == packets.PUBLISH:
                self._messages.append(packets.parse_publish(first_byte, body))
                continue
            self._in_packet["command"] = first_byte
            self._in_packet["remaining_length"] = len(body)
            self._in_packet["packet"] = bytearray(body)
            if error := self._packet_handle():
                return error
        return MQTTErrorCode.MQTT_ERR_AGAIN  # On success, paho would read again.
