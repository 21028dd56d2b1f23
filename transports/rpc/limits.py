"""What one peer may send and leave unread, for each transport."""

from dataclasses import dataclass

from protocols import ble, rpc

KIB = 1024
MAX_UNSENT_BYTES = 4096 * KIB
MAX_QUEUED_BYTES = 512 * KIB
"""How far a unix socket is read ahead of the call that is being served, to find an urgent one."""
NOT_READING_S = 1.0
"""A peer that has been congested for this long is not reading its answers."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_request_bytes: int = 1024 * KIB
    """Unix sockets use `Service.max_line_bytes` instead. A WebSocket message must also fit within
    mediad's `max_message_bytes` setting."""
    max_reply_bytes: int = rpc.MAX_REPLY_BYTES
    oversize_reply: str = "the answer is over {limit} bytes: ask for less"
    """The error that is sent in place of a longer reply."""
    congested_bytes: int = 64 * KIB
    """While more than this is unsent, events for the peer are dropped. Replies are still sent."""
    max_unsent_bytes: int | None = MAX_UNSENT_BYTES
    """The peer is disconnected when more than this is unsent. If None, it is never disconnected for
    that reason, but its requests wait while more than `congested_bytes` is unsent."""
    overflow: str = "the peer is not reading its answers"
    """The reason given to a peer that is disconnected for exceeding `max_unsent_bytes`."""
    reports_refused_notifications: bool = True
    """Whether a refused notification gets an error, with a null id, at most once a second."""
    disconnects_on_corrupt_line: bool = False
    """Whether a line that is too long or is not UTF-8 disconnects the peer."""


UNIX_SOCKET = Limits(max_unsent_bytes=None, reports_refused_notifications=False)
WEBSOCKET = Limits()
WEBRTC = Limits(
    max_reply_bytes=256 * KIB,  # A browser closes its data channel on a larger message.
    oversize_reply="over {limit} bytes: ask on /agent instead",
)
BLE = Limits(
    max_request_bytes=ble.MAX_REQUEST_BYTES,
    max_reply_bytes=ble.MAX_REPLY_BYTES,
    oversize_reply="the answer is over Bluetooth's {limit} bytes: ask for less",
    congested_bytes=8 * KIB,
    max_unsent_bytes=256 * KIB,
    overflow="more was asked for than Bluetooth can carry",
    disconnects_on_corrupt_line=True,  # A chunk may have been lost, so later lines are suspect.
)
MQTT = Limits(max_request_bytes=16 * KIB)
