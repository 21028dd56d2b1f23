"""Runs Thespian's actors over unix sockets. All use of Thespian's private API is in this file.

It is written against thespian 4.0.1. ADR 0002 says why Thespian's own transports are not used.
"""

import faulthandler
import heapq
import itertools
import logging
import multiprocessing
import os
import signal
import socket
import time
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from thespian import actors as thespian
from thespian.actors import ActorAddress
from thespian.system import multiprocCommon, systemCommon, utilis
from thespian.system import transport as wire
from thespian.system.addressManager import CannotPickleAddress
from thespian.system.messages.multiproc import ChildMayHaveDied

from actors.runtime import message_codec
from actors.runtime.mailbox import Mailbox
from actors.runtime.parent_death import die_with
from protocols.actor_messages import Message, Timer

NAME_LENGTH = 8
_NOBODY = ActorAddress("nobody")
_ONLY_FOR_THE_ACTOR = (Message, thespian.WakeupMessage, thespian.WatchMessage)
_FATAL_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
_LOGGING = (logging.root, logging.Logger.manager)
_open_transports: "weakref.WeakSet[_Transport]" = weakref.WeakSet()
_address = lru_cache(ActorAddress)

log = logging.getLogger(__name__)


def run_root_actor(actor: thespian.Actor, folder: Path, start: object, stop: object) -> None:
    """Run an actor in this process until it exits. Its children's sockets go in `folder`.

    The actor receives `start` first, and `stop` at each SIGTERM, SIGINT or SIGHUP. Thespian's
    admin process is not started: it only serves unused features, such as multi-host systems.
    """
    # Even with its log off, Thespian formats each message that it handles, by `identify`.
    wire.TransmitIntent.identify = wire.ReceiveEnvelope.identify = lambda _: ""
    # Above 4,480 messages a second, Thespian's `send` would sleep for 100 ms.
    systemCommon.RATE_THROTTLE = float("inf")
    multiprocCommon.MultiProcManager = _Manager  # For the children.
    utilis.thesplog_control(logging.CRITICAL + 1, False, 0)  # No thespian.log.
    transport = _Transport(_Endpoint(folder))
    manager = _Manager(
        childClass=type(actor),
        globalName=None,
        transport=transport,
        sourceHash=None,
        sourceToLoad=None,
        parentAddr=_NOBODY,
        adminAddr=_NOBODY,
        childRequirements=None,
        currentSystemCapabilities={},
        concurrency_context=multiprocessing.get_context("fork"),
        logdefs=None,
    )
    manager.asLogger = _NOBODY
    manager.actorInst = actor
    attach(actor, manager)
    transport.deliver(start)
    signal.signal(signal.SIGCHLD, manager.signalChildDied)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: transport.deliver(stop))
    manager.run()


def attach(actor: thespian.Actor, runtime: object) -> None:
    """Give an actor the object that sends its messages: Thespian's, or a test's."""
    actor._myRef = runtime  # type: ignore[attr-defined]


class _Manager(multiprocCommon.MultiProcManager):  # type: ignore[misc]
    """Thespian's runtime for one actor. Our own messages skip it, here and in `_Transport.run`.

    Thespian counts, logs and rate-limits each message, and looks for a dozen kinds of its own.
    That takes longer than delivering it, and only matters while an actor starts or ends.
    """

    def actor_send(self, target: ActorAddress, message: object) -> None:
        name = target.addressDetails  # Not yet a name, for a child that is still starting.
        if isinstance(message, Message) and isinstance(name, str):
            self.transport.post(name, message, vital=message.vital)
        else:
            super().actor_send(target, message)

    def _createInstance(self) -> None:
        super()._createInstance()
        self.transport.worker = self.actorInst

    def _childExited(self, _address: ActorAddress) -> None:
        """Thespian would drop all dead children from its list here, so a second child that died
        at the same time would never be reported."""


@dataclass(frozen=True)
class _Endpoint:
    """What a new actor process needs in order to open its transport."""

    folder: Path
    parent_pid: int | None = None
    addrInst: int | None = None  # noqa: N815 - Thespian's own number for a new child.


class _Transport:
    """Thespian's transport interface, over a Mailbox."""

    def __init__(self, endpoint: _Endpoint) -> None:
        self.worker: Any = None
        """The actor, unless it is the root one. Thespian must see all that a parent receives."""
        self._endpoint = endpoint
        self._mailbox = Mailbox(endpoint.folder, os.urandom(NAME_LENGTH // 2).hex())
        self.myAddress = ActorAddress(self._mailbox.name)
        self._inbox = deque[tuple[str, object]]()
        """Each message, after its sender's name."""
        self._to_self = deque[object]()
        self._timers: list[tuple[float, int, thespian.WakeupMessage]] = []
        self._timer_order = itertools.count()
        self._watched: list[int] = []
        self._aborted = False
        self._is_new_child = endpoint.addrInst is not None
        self._signal_reader, self._signal_writer = socket.socketpair()
        self._signal_writer.setblocking(False)
        self._signal_fd = self._signal_reader.fileno()
        _open_transports.add(self)
        signal.set_wakeup_fd(self._signal_writer.fileno(), warn_on_full_buffer=False)
        if endpoint.parent_pid is not None:
            die_with(endpoint.parent_pid)

    def close(self) -> None:
        _open_transports.discard(self)
        self._mailbox.close()
        self._signal_reader.close()
        self._signal_writer.close()

    def prepEndpoint(self, child: Any, _capabilities: object) -> _Endpoint:
        number = child.addressDetails.addressInstanceNum
        return _Endpoint(self._endpoint.folder, os.getpid(), addrInst=number)

    def connectEndpoint(self, _endpoint: object) -> None:
        """Connections are made on first use."""

    def setAddressManager(self, _manager: object) -> None:
        """Nothing to store: Thespian passes the manager to each call that needs it."""

    def childResetFileNumList(self) -> list[int]:
        return []  # A child's inherited sockets are closed by `_close_inherited` instead.

    def deadAddress(self, manager: Any, address: ActorAddress) -> None:
        if known := manager.exportAddr(address):
            self._mailbox.unlink_socket(known.addressDetails)

    def set_watch(self, fds: list[int]) -> None:
        self._watched = fds

    def addWakeup(self, period: float | timedelta, payload: object) -> None:
        wakeup = thespian.WakeupMessage(period, payload)
        # A period would add the varying time that it took to get here, which shows as jitter.
        at = payload.at if isinstance(payload, Timer) else _deadline(period)
        heapq.heappush(self._timers, (at, next(self._timer_order), wakeup))

    def abort_run(self, drain: bool = False) -> None:
        self._aborted = True

    def interrupt_wait(self, signal_shutdown: bool = False, check_children: bool = False) -> None:
        """Queue a message from a signal handler. `signal.set_wakeup_fd` interrupts the wait."""
        self.deliver(thespian.ActorExitRequest() if signal_shutdown else ChildMayHaveDied())

    def scheduleTransmit(self, manager: Any, intent: Any) -> None:
        message = intent.message
        if isinstance(message, logging.LogRecord):
            _LOGGING[0].handle(message)
            return
        target = manager.exportAddr(intent.targetAddr) if manager else intent.targetAddr
        if target is None:
            raise CannotPickleAddress(intent.targetAddr)  # Thespian retries once the child is up.
        sent = True
        if not isinstance(message, thespian.ChildActorExited):
            vital = not isinstance(message, Message) or message.vital
            sent = self.post(target.addressDetails, message, vital=vital)
        elif target.addressDetails == self._mailbox.name:
            # A child's own ChildActorExited is not sent to its parent. The parent relies on
            # SIGCHLD, which reports each exit once, and after the child has closed its devices.
            self._deliver_unread()  # A child's last messages must come before its exit.
            self._to_self.append(message)
        intent.tx_done(wire.SendStatus.Sent if sent else wire.SendStatus.Failed)

    def post(self, to: str, message: object, *, vital: bool) -> bool:
        if to == self._mailbox.name:
            self._to_self.append(message)
            return True
        frame = message_codec.encode(self._mailbox.name, message)
        return self._mailbox.post(to, frame, vital=vital)

    def run(
        self, handler: Callable[[Any], bool] | None, limit: float | timedelta | None = None
    ) -> object:
        if self._is_new_child:
            self._is_new_child = False
            _restore_logging_and_signals()
        end = None if limit is None else _deadline(limit)
        if handler is wire.TransmitOnly:
            return self._send_backlog(end)
        self._aborted = False
        while not self._aborted:
            if not self._inbox:
                self._fill_inbox(end)
            if not self._inbox:
                if end is not None and time.monotonic() >= end:
                    return wire.Thespian__Run_Expired()
                continue
            sender, message = self._inbox.popleft()
            if self.worker and isinstance(message, _ONLY_FOR_THE_ACTOR):
                self._watched = self.worker.receiveMessage(message, _address(sender)).filenos
                continue
            envelope = wire.ReceiveEnvelope(ActorAddress(sender), message)
            if handler is None:
                return envelope
            if not handler(envelope):
                return wire.Thespian__Run_HandlerResult(False)
        return wire.Thespian__Run_Terminated()

    def deliver(self, message: object) -> None:
        """Queue a message from this process."""
        self._inbox.append((self._mailbox.name, message))

    def _send_backlog(self, end: float | None) -> bool:
        """Returns whether some of it is still unsent."""
        if self._mailbox.has_unsent:
            self._mailbox.wait([], None if end is None else max(0, end - time.monotonic()))
        return self._mailbox.has_unsent

    def _fill_inbox(self, end: float | None) -> None:
        """Queue ready descriptors, due timers and then messages, so that none starves the rest."""
        if self._timers and (end is None or self._timers[0][0] < end):
            end = self._timers[0][0]
        if self._mailbox.received or self._to_self:
            end = 0.0
        timeout_s = None if end is None else max(0.0, end - time.monotonic())
        try:
            ready = self._mailbox.wait([self._signal_fd, *self._watched], timeout_s)
            if self._signal_fd in ready:
                ready.remove(self._signal_fd)
                self._signal_reader.recv(4096)
            if ready:
                self.deliver(thespian.WatchMessage(ready))
            now = time.monotonic()
            while self._timers and self._timers[0][0] <= now:
                self.deliver(heapq.heappop(self._timers)[2])
            if self._to_self:
                self.deliver(self._to_self.popleft())
            # Deliver one received message, or all of them if a descriptor is ready. Handling a
            # descriptor can be slow, so under a flood of I/O, taking one message at a time would
            # leave the supervisor's ping queued for so long that the actor would look hung.
            if received := self._mailbox.received:
                self._deliver_received(len(received) if ready else 1)
        except Exception:
            log.exception("the actor's mailbox failed")  # Thespian would exit and log nothing.
            raise

    def _deliver_received(self, count: int) -> None:
        for _ in range(count):
            self._inbox.append(message_codec.decode(self._mailbox.received.popleft()))

    def _deliver_unread(self) -> None:
        """Deliver every message that has been sent to this process so far."""
        self._mailbox.wait([], 0)
        while self._mailbox.received:
            self._deliver_received(len(self._mailbox.received))
            self._mailbox.wait([], 0)


def _deadline(period: float | timedelta) -> float:
    return time.monotonic() + (period.total_seconds() if isinstance(period, timedelta) else period)


def _restore_logging_and_signals() -> None:
    """Undo what Thespian does to a new actor: it reroutes logging, and traps even SIGSEGV."""
    logging.root = logging.Logger.root = _LOGGING[0]
    logging.Logger.manager = _LOGGING[1]
    faulthandler.disable()
    for number in _FATAL_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    faulthandler.enable(2)


def _close_inherited() -> None:
    if _open_transports:
        signal.set_wakeup_fd(-1)
    for transport in list(_open_transports):
        transport.close()


os.register_at_fork(after_in_child=_close_inherited)
