"""Adds two things that paho lacks: a limit on an incoming packet's size, and buffered reads."""

from paho.mqtt.client import Client

MAX_KEPT_BYTES = 256 * 1024
"""Longer packets are cut to about this size, which is still too large for receivers to accept."""

_READ_BYTES = 64 * 1024
"""Larger than a TLS record, as the unread rest of a record would not wake the event loop."""


class BufferedClient(Client):
    _unread = memoryview(b"")

    @property
    def has_unread(self) -> bool:
        """True if buffered bytes await `loop_read`, even though the socket may not be readable."""
        return bool(self._unread) and self.socket() is not None

    def _sock_recv(self, bufsize: int) -> bytes:
        del self._in_packet["packet"][MAX_KEPT_BYTES:]  # MQTT allows packets of 256 MiB.
        unread = self._unread or memoryview(super()._sock_recv(_READ_BYTES))
        self._unread = unread[bufsize:]
        return bytes(unread[:bufsize])
