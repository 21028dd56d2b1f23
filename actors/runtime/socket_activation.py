"""Finds the listening sockets that systemd holds for a service, and passes to it at each start."""

import os
import socket
from pathlib import Path

FIRST_DESCRIPTOR = 3


def inherited_listener(path: Path) -> socket.socket | None:
    """A copy of the inherited socket that listens at `path`."""
    if os.environ.get("LISTEN_PID") != str(os.getpid()):
        return None
    for offset in range(int(os.environ["LISTEN_FDS"])):
        listener = socket.socket(fileno=os.dup(FIRST_DESCRIPTOR + offset))
        if Path(listener.getsockname()) == path:
            return listener
        listener.close()
    return None


def listen(path: Path) -> socket.socket:
    """A new socket for the owner and the group. The caller must know that an old one is stale."""
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    umask = os.umask(0o117)
    try:
        listener.bind(str(path))
    finally:
        os.umask(umask)
    listener.listen()
    return listener
