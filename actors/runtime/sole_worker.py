"""A worker that is its service's only process. systemd restarts it, in place of a supervisor."""

import logging
from collections.abc import Callable

from actors.runtime import lifecycle_messages as lifecycle
from actors.runtime.actor import Actor
from actors.runtime.dispatch import S, handles
from protocols.actor_messages import Message

log = logging.getLogger(__name__)


class _WatchdogDue(Message):
    pass


class SoleWorker(Actor[S]):
    """`notify` and `failure` are as in `Supervisor`. Its life-cycle messages go to itself."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        super().__init__()
        self.failure: str | None = "exiting: the cause is in the lines above"
        self.unused = False
        """Whether it stopped for lack of demand."""
        self._notify = notify

    def on_stop(self) -> None:
        self._notify("STOPPING=1")
        self.failure = None
        super().on_stop()

    def stop_unused(self) -> None:
        self.unused = True
        self.on_stop()

    @handles(lifecycle.Ready)
    def _on_ready(self, _: lifecycle.Ready) -> None:
        log.info("%s is ready, pid %s", self.role, self.pid)
        self._notify("READY=1")
        self._on_watchdog_due(_WatchdogDue())

    @handles(_WatchdogDue)
    def _on_watchdog_due(self, due: _WatchdogDue) -> None:
        self._notify("WATCHDOG=1")
        self.send_after(self.launch.service.ping_s, due)
