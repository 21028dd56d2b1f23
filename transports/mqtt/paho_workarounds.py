"""What paho lacks: a bound on one packet's memory, and reads of more than a byte at a time."""

from paho.mqtt.client import Client

MAX_KEPT_BYTES = 256 * 1024
"""More than any topic and any payload that we take, so a packet cut short is still too long."""

_READ_BYTES = 64 * 1024  # A whole TLS record, of which a rest would be hidden from the event loop.


class BufferedClient(Client):
    _unread = memoryview(b"")

    @property
    def has_unread(self) -> bool:
        """`loop_read` has more to do, although the socket may not be readable."""
        return bool(self._unread) and self.socket() is not None

    def _sock_recv(self, bufsize: int) -> bytes:
        del self._in_packet["packet"][MAX_KEPT_BYTES:]  # MQTT allows 256 MiB.
        unread = self._unread or memoryview(super()._sock_recv(_READ_BYTES))
        self._unread = unread[bufsize:]
        return bytes(unread[:bufsize])
