"""The one worker of a service that systemd starts on demand. It ends the service when unused."""

import asyncio

from actors.runtime.sole_worker import SoleWorker
from protocols.access import DaemonSettings
from transports.unix.actor import SocketActor

CHECK_S = 1.0
_TURNS_TO_OPEN_A_SESSION = 3
"""asyncio takes two turns of its loop from accepting a connection to `connection_made`. One more
lets that run before the task that waits for it."""


class OnDemandSocketActor(SoleWorker[DaemonSettings], SocketActor):
    """Exits when it has no connection, and was neither busy nor subscribed to for `idle_s`."""

    def on_start(self) -> None:
        self.set_busy(False)
        super().on_start()

    def set_busy(self, busy: bool) -> None:
        self._busy = busy
        self._used_at = self.now()

    def update_subscribed_events(self) -> None:
        if self.subscribed_events:
            self._used_at = self.now()
        super().update_subscribed_events()

    async def accept(self) -> None:
        await super().accept()
        self._used_at = self.now()  # The call that started the service has yet to be read.
        while self.launch.is_socket_activated:  # Otherwise nothing would start the service again.
            while not self._is_unused():
                await asyncio.sleep(CHECK_S)
            # From here, a new connection waits in systemd's socket, and starts the service again.
            self.loop.remove_reader(self.listener)
            for _ in range(_TURNS_TO_OPEN_A_SESSION):
                await asyncio.sleep(0)
            if self._is_unused():
                self.stop_unused()
                return
            await super().accept()

    def _is_unused(self) -> bool:
        in_use = self._busy or bool(self._clients)
        return not in_use and self.now() - self._used_at >= self.launch.idle_s
