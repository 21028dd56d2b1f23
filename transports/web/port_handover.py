"""Passes listening sockets from the web worker to the one that replaces it.

A socket stays open while it is in transit, so clients wait in its backlog and none is refused.
"""

import socket
from collections.abc import Iterable

_MAX_SOCKETS = 16


class PortHandover:
    """Make it before the supervisor forks, so that each worker inherits the same socket pair."""

    def __init__(self) -> None:
        self._sender, self._receiver = socket.socketpair(type=socket.SOCK_DGRAM)
        self._receiver.setblocking(False)

    def give(self, descriptors: Iterable[int]) -> None:
        socket.send_fds(self._sender, [b"."], list(descriptors))

    def take(self) -> list[socket.socket]:
        """Empty unless an earlier worker has given its sockets."""
        try:
            _, descriptors, _, _ = socket.recv_fds(self._receiver, 1, _MAX_SOCKETS)
        except BlockingIOError:
            return []
        return [socket.socket(fileno=each) for each in descriptors]
