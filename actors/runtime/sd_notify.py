"""Sends readiness and watchdog messages to systemd, if it started this process."""

import contextlib
import os
import socket


class Notifier:
    def __init__(self) -> None:
        # Remove the variable, so that programs started by a worker cannot notify systemd.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address

    def send(self, state: str) -> None:
        if not self._address:
            return
        with (
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as sock,
            contextlib.suppress(OSError),  # Keep running even if systemd is not listening.
        ):
            sock.sendto(state.encode(), self._address)
