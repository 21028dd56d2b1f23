"""Holds an on-demand service's sockets, and passes them to it, as a systemd socket unit does."""

import os
import select
import socket

from actors.runtime.socket_activation import FIRST_DESCRIPTOR, listen
from ducksim.gamepad import plug_socket
from protocols.services import PADD, Layout, Service


class HeldSockets:
    """Empty for a service that is not on demand, whose command is left as it is."""

    def __init__(self, service: Service, layout: Layout) -> None:
        self._paths = [layout.socket(service)] if service.on_demand else []
        if service == PADD:
            self._paths.append(plug_socket(layout))  # On a robot, a new input device starts padd.
        self.listeners: list[socket.socket] = []

    def open(self) -> None:
        for path in self._paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            self.listeners.append(listen(path))

    def close(self) -> None:
        while self.listeners:
            self.listeners.pop().close()
        for path in self._paths:
            path.unlink(missing_ok=True)

    @property
    def has_caller(self) -> bool:
        return bool(select.select(self.listeners, [], [], 0)[0])

    def wrap(self, command: list[str]) -> list[str]:
        if not self.listeners:
            return command
        script = f'export LISTEN_PID=$$ LISTEN_FDS={len(self.listeners)} && exec "$@"'
        return ["sh", "-c", script, "sh", *command]

    def pass_to_this_process(self) -> None:
        """Call it in the new process, before it runs its command."""
        for descriptor, listener in enumerate(self.listeners, FIRST_DESCRIPTOR):
            os.dup2(listener.fileno(), descriptor)
