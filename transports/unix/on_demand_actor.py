"""The socket actor of a service that systemd starts on demand. It ends the service when unused."""

import asyncio

from actors.runtime.dispatch import handles
from actors.runtime.lifecycle_messages import InUse, Unused
from transports.unix.actor import SocketActor

CHECK_S = 1.0
_TURNS_TO_OPEN_A_SESSION = 3
"""asyncio takes two turns of its loop from accepting a connection to `connection_made`."""


class OnDemandSocketActor(SocketActor):
    """A subscriber is use, and so is a worker's `InUse`. A call such as `hello` is not."""

    def on_start(self) -> None:
        self._worker_in_use = False
        self._used_at = self.now()
        self._serving = False
        super().on_start()

    def start_serving(self) -> None:
        """An activated service waits for its worker, or the call that started it would fail."""
        if not self.launch.is_socket_activated:  # Nothing would start it again, so it never exits.
            self._serving = True
            super().start_serving()

    def on_worker_up(self, role: str) -> None:
        self._used_at = self.now()
        if not self._serving:
            self._serving = True
            self.spawn(self._serve_while_used())
        super().on_worker_up(role)

    def update_subscribed_events(self) -> None:
        if self.subscribed_events:
            self._used_at = self.now()
        super().update_subscribed_events()

    @handles(InUse)
    def _on_in_use(self, message: InUse) -> None:
        self._worker_in_use = message.in_use
        self._used_at = self.now()

    async def _serve_while_used(self) -> None:
        while not self._is_unused():
            await self.accept()
            while not self._is_unused():
                await asyncio.sleep(CHECK_S)
            # From here, a new connection waits in systemd's socket, and starts the service again.
            self.loop.remove_reader(self.listener)
            for _ in range(_TURNS_TO_OPEN_A_SESSION):
                await asyncio.sleep(0)
        self.send(self._supervisor, Unused())

    def _is_unused(self) -> bool:
        is_restarting = not self.workers
        busy = is_restarting or self._worker_in_use or bool(self._clients)
        return not busy and self.now() - self._used_at >= self.launch.idle_s
