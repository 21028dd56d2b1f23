"""The base of the supervisor and every worker: `Handlers` on top of the Thespian actor library."""

import logging
import os
import time
from collections.abc import Callable
from typing import Any

from thespian import actors as thespian

from actors.runtime.dispatch import Handlers, S, handles
from actors.runtime.drop_counter import DropCounter
from actors.runtime.lifecycle_messages import WorkerRef
from protocols.actor_messages import Message, Timer

log = logging.getLogger(__name__)


class BaseActor(Handlers[S], thespian.Actor):
    """The actor exits if a message handler raises: a restart is safer than running in a bad state.

    If a `@serves` handler raises, the call is answered with an error and the actor keeps running.
    """

    def __init__(self) -> None:
        super().__init__()
        self.clock: Callable[[], float] = time.monotonic
        self.pid = os.getpid()
        self.drops = DropCounter()
        self.workers: dict[str, WorkerRef] = {}
        """The service's other workers that are ready, by role."""
        self._watched: dict[int, Callable[[], None]] = {}
        self._watch_request = thespian.ThespianWatch([])
        self._exiting = False

    def now(self) -> float:
        return self.clock()

    def send_after(self, delay_s: float, message: Message) -> None:
        self.wakeupAfter(max(0.0, delay_s), message)

    def set_timer(self, timer: Timer) -> None:
        self.send_after(timer.at - self.now(), timer)

    def tell(self, role: str, message: object) -> None:
        if worker := self.workers.get(role):
            self.send(worker.address, message)
        else:
            self.drops.count(f"messages to {role} while it is down")

    def watch(self, fd: int, on_readable: Callable[[], None]) -> None:
        self._watched[fd] = on_readable
        self._watch_request = thespian.ThespianWatch(list(self._watched))

    def unwatch(self, fd: int) -> None:
        self._watched.pop(fd, None)
        self._watch_request = thespian.ThespianWatch(list(self._watched))

    def exit(self) -> None:
        """End this actor. No further message reaches a handler."""
        if not self._exiting:
            self._exiting = True
            self.send(self.myAddress, thespian.ActorExitRequest(recursive=False))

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
        # Thespian forgets the watched descriptors after each message.
        return thespian.ThespianWatch([]) if self._exiting else self._watch_request

    def run_handler(self, handler: Callable[[Any], object], message: object) -> None:
        if self._exiting:
            return
        try:
            handler(message)
        except Exception as error:
            # If the error reached Thespian, it would retry the handler and log the whole message.
            self.crash(error)

    def _receive(self, message: object) -> None:
        self.run_handler(self.dispatch, message)

    @handles(thespian.WatchMessage)
    def _on_readable(self, message: thespian.WatchMessage) -> None:
        for fd in message.ready:
            if on_readable := self._watched.get(fd):
                on_readable()
