"""Adds two things that paho lacks: a limit on an incoming packet's size, and buffered reads."""

from paho.mqtt.client import Client

MAX_KEPT_BYTES = 256 * 1024
"""A longer packet is truncated to about this size. That is still over the size limit of a flock
message, so the truncated packet is dropped rather than parsed."""

_READ_BYTES = 64 * 1024
"""Each read must take a whole TLS record. Any remainder would wait inside the TLS library, where
the event loop cannot see that there is data to read."""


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
