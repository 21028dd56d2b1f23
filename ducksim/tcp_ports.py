"""TCP ports for a simulation, which may not be the only one on this machine."""

import socket

LOOPBACK = "127.0.0.1"


def free(port: int) -> int:
    """This port or, if it is busy, any other."""
    try:
        probe = socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError):
        probe = socket.create_server((LOOPBACK, 0))
    with probe:
        return int(probe.getsockname()[1])
