"""The base of every worker."""

import logging
import os
import time
from collections.abc import Callable
from typing import ClassVar, cast

from thespian import actors as thespian

from actors.runtime import log_setup
from actors.runtime.drop_counter import DropCounter
from actors.runtime.handlers import Handlers, S, handles
from actors.runtime.lifecycle_messages import (
    Ping,
    Pong,
    Ready,
    RestartInfo,
    SaveState,
    SpawnWorker,
    Start,
    Started,
    Stop,
    WorkerRef,
    WorkerTable,
)
from actors.runtime.rpc_messages import Follow
from actors.runtime.system import SOCKET_ROLE
from protocols.messages import Message

log = logging.getLogger(__name__)


class BaseActor(Handlers[S], thespian.Actor):
    """Dispatches on message type, keeps watches alive and never lets a handler run twice.

    A handler that raises ends the actor: a fresh one is safer than one in an unknown state.
    """

    def __init__(self) -> None:
        super().__init__()
        self.clock: Callable[[], float] = time.monotonic
        self.pid = os.getpid()
        self.drops = DropCounter()
        self.workers: dict[str, WorkerRef] = {}
        self._watched: dict[int, Callable[[], None]] = {}
        self._exiting = False

    def now(self) -> float:
        return self.clock()

    def send_after(self, delay_s: float, message: Message) -> None:
        self.wakeupAfter(max(0.0, delay_s), message)

    def tell(self, role: str, message: object) -> None:
        if colleague := self.workers.get(role):
            self.send(colleague.address, message)
        elif not isinstance(message, Follow):  # Those are sent again when the socket is up.
            self.drops.count(f"messages to {role} while it is down")

    def watch(self, fd: int, on_readable: Callable[[], None]) -> None:
        self._watched[fd] = on_readable

    def unwatch(self, fd: int) -> None:
        self._watched.pop(fd, None)

    def exit(self) -> None:
        """End this actor. No further message reaches a handler."""
        if not self._exiting:
            self._exiting = True
            self.send(self.myAddress, thespian.ActorExitRequest())

    def crash(self, error: BaseException) -> None:
        log.critical("exiting after an unexpected error", exc_info=error)
        self.exit()

    def receiveMessage(
        self, message: object, sender: thespian.ActorAddress
    ) -> thespian.ThespianWatch:
        self.sender = sender
        if isinstance(message, thespian.WakeupMessage):
            message = message.payload
        self._receive(message)
        # A watch lasts for one delivery, so every delivery renews it.
        return thespian.ThespianWatch([] if self._exiting else list(self._watched))

    def _receive(self, message: object) -> None:
        if self._exiting:
            return
        try:
            if not self.dispatch(message) and isinstance(message, Message):
                log.debug("no handler for %r", message)
        except Exception as error:  # Thespian would run the handler again, then log the message.
            self.crash(error)

    @handles(thespian.WatchMessage)
    def _on_readable(self, message: thespian.WatchMessage) -> None:
        for fd in message.ready:
            if on_readable := self._watched.get(fd):
                on_readable()


class Actor(BaseActor[S]):
    """A supervised worker. Its `on_start` runs before it can reach any other worker."""

    late_imports: ClassVar[tuple[str, ...]] = ()
    """Modules that it imports only once it runs. `--self-test` loads them too."""

    predecessor: RestartInfo | None
    _roster_version = 0

    def on_stop(self) -> None:
        """The service is stopping. Call `exit`, now or within the system's `stop_s`."""
        self.exit()

    def save_state(self, memento: object) -> None:
        """Leave something with the supervisor, for this worker's successor."""
        self.send(self._supervisor, SaveState(memento))

    def hire(self, role: str) -> None:
        """Have an on-demand worker started. `on_worker_up` and `on_worker_down` tell of its life."""
        self.send(self._supervisor, SpawnWorker(role))

    @handles(Start)
    def _on_start(self, start: Start) -> None:
        self._supervisor = self.sender
        self.role, self.launch, self.restart_info = start.role, start.launch, start.restart_info
        self.settings = cast(S, start.launch.settings)
        log_setup.name_process(start.role)
        self.send(self._supervisor, Started(self.pid))
        self.on_start()
        self.send(self._supervisor, Ready(self.methods()))

    @handles(WorkerTable)
    def _on_roster(self, roster: WorkerTable) -> None:
        if roster.version <= self._roster_version:
            return
        self._roster_version = roster.version
        before = {(role, each.incarnation) for role, each in self.workers.items()}
        self.workers = {role: each for role, each in roster.workers.items() if role != self.role}
        after = {(role, each.incarnation) for role, each in self.workers.items()}
        for role, _ in sorted(before - after):
            if role == SOCKET_ROLE:
                self.subscribed_events = frozenset()
                self.on_subscriptions_changed()
            self.on_worker_down(role)
        for role, _ in after - before:
            self.tell(role, roster)  # Else a message of ours could reach it before news of us does.
        for role, _ in sorted(after - before):
            if role == SOCKET_ROLE:
                for follow, _hear in self._followed.values():
                    self.tell(SOCKET_ROLE, follow)
            self.on_worker_up(role)
        self._on_ping(Ping())

    @handles(Ping)
    def _on_ping(self, _: Ping) -> None:
        self.send(self._supervisor, Pong(self._roster_version))

    @handles(Stop)
    def _on_stop(self, _: Stop) -> None:
        self.on_stop()
