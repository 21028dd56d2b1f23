"""A Thespian system base on unix sockets. All use of Thespian's private API is in this file.

It is written against thespian 4.0.1; ADR 0002 says why no stock base will do.
"""

import faulthandler
import heapq
import itertools
import logging
import os
import pickle
import signal
import socket
import time
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from thespian import actors as thespian
from thespian.actors import ActorAddress, ActorSystem
from thespian.system import multiprocCommon, systemCommon, utilis
from thespian.system import transport as wire
from thespian.system.addressManager import CannotPickleAddress
from thespian.system.messages.multiproc import ChildMayHaveDied, EndpointConnected

from actors.runtime.mailbox import Mailbox
from actors.runtime.processes import die_with

NAME_LENGTH = 8
_ADMIN = "admin"
_FOLDER = "Socket Folder"
_ADMIN_START_S = 30.0
_FATAL_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
_LOGGING = (logging.root, logging.Logger.manager)
_open_transports: "weakref.WeakSet[_Transport]" = weakref.WeakSet()

log = logging.getLogger(__name__)


def start_system(folder: Path) -> ActorSystem:
    """Start a fresh actor system whose sockets live in `folder`, which must be private."""
    # Above 4,480 messages a second, Thespian's `send` would sleep for 100 ms.
    systemCommon.RATE_THROTTLE = float("inf")
    # This clean-up forgets any other child that has just died, and its notice with it.
    multiprocCommon.MultiProcReplicator._childExited = lambda _self, _address: None
    utilis.thesplog_control(logging.CRITICAL + 1, False, 0)  # No thespian.log.
    # It would still describe every message for that log, at a tenth of a busy actor's CPU.
    wire.TransmitIntent.identify = wire.ReceiveEnvelope.identify = _name_message
    capabilities = {_FOLDER: folder, "Process Startup Method": "fork"}
    base = _Base(SimpleNamespace(capabilities=capabilities), {"version": 1})
    return ActorSystem(base, capabilities, transientUnique=True)


def attach(actor: thespian.Actor, runtime: object) -> None:
    """Put an actor on a stand-in runtime, such as the virtual one."""
    actor._myRef = runtime  # type: ignore[attr-defined]


@dataclass(frozen=True)
class _Endpoint:
    """What a new process needs in order to join."""

    folder: Path
    parent_pid: int | None = None
    name: str | None = None
    addrInst: int | None = None  # noqa: N815 - Thespian reads it: its number for a new child.


class _Transport:
    """Thespian's transport interface, over a Mailbox."""

    def __init__(self, endpoint: object, capabilities: Any = None, *_: object) -> None:
        if not isinstance(endpoint, _Endpoint):
            endpoint = _Endpoint(capabilities[_FOLDER])
        self._endpoint = endpoint
        self._mailbox = Mailbox(
            endpoint.folder, endpoint.name or os.urandom(NAME_LENGTH // 2).hex()
        )
        self.myAddress = ActorAddress(self._mailbox.name)
        self._turn = deque[Any]()
        self._to_self = deque[object]()
        self._timers: list[tuple[float, int, thespian.WakeupMessage]] = []
        self._timer_order = itertools.count()
        self._watched: list[int] = []
        self._aborted = False
        self._needs_repair = endpoint.addrInst is not None
        self._alarm, self._alarm_bell = socket.socketpair()
        self._alarm_bell.setblocking(False)
        _open_transports.add(self)
        if endpoint.parent_pid is not None:
            die_with(endpoint.parent_pid)
            signal.set_wakeup_fd(self._alarm_bell.fileno(), warn_on_full_buffer=False)

    def close(self) -> None:
        _open_transports.discard(self)
        self._mailbox.close()
        self._alarm.close()
        self._alarm_bell.close()

    def external_transport_clone(self) -> "_Transport":
        return _Transport(_Endpoint(self._endpoint.folder))

    def getAdminAddr(self, _capabilities: object) -> ActorAddress:
        return ActorAddress(_ADMIN)

    def probeAdmin(self, _address: object) -> bool:
        return False  # Joining an earlier run would keep an old release running.

    def prepEndpoint(self, child: Any, _capabilities: object) -> _Endpoint:
        number = child.addressDetails.addressInstanceNum
        return _Endpoint(self._endpoint.folder, os.getpid(), addrInst=number)

    def connectEndpoint(self, _endpoint: object) -> None:
        """Connections are made on first use."""

    def setAddressManager(self, _manager: object) -> None:
        """The manager comes with each call that needs it."""

    def childResetFileNumList(self) -> list[int]:
        return []  # `_close_inherited` does it, and keeps the socket objects consistent.

    def deadAddress(self, manager: Any, address: ActorAddress) -> None:
        if known := manager.exportAddr(address):
            self._mailbox.bury(known.addressDetails)

    def set_watch(self, fds: list[int]) -> None:
        self._watched = fds

    def addWakeup(self, period: float | timedelta, payload: object) -> None:
        wakeup = thespian.WakeupMessage(period, payload)
        heapq.heappush(self._timers, (_deadline(period), next(self._timer_order), wakeup))

    def abort_run(self, drain: bool = False) -> None:
        self._aborted = True

    def interrupt_wait(self, signal_shutdown: bool = False, check_children: bool = False) -> None:
        """Called from signal handlers; the wake-up descriptor has already ended the wait."""
        self._deliver(thespian.ActorExitRequest() if signal_shutdown else ChildMayHaveDied())

    def scheduleTransmit(self, manager: Any, intent: Any) -> None:
        message = intent.message
        if isinstance(message, logging.LogRecord):
            _LOGGING[0].handle(message)
            return
        target = manager.exportAddr(intent.targetAddr) if manager else intent.targetAddr
        if target is None:
            raise CannotPickleAddress(intent.targetAddr)  # Thespian retries once the child is up.
        sent = True
        if target.addressDetails == self._mailbox.name:
            self._to_self.append(message)
        elif not isinstance(message, thespian.ChildActorExited):
            # A child's own farewell is left unsent: SIGCHLD reports each death exactly once,
            # and only when the process has let go of its devices.
            frame = pickle.dumps((self._mailbox.name, message), pickle.HIGHEST_PROTOCOL)
            vital = isinstance(message, thespian.ActorSystemMessage)
            sent = self._mailbox.post(target.addressDetails, frame, vital=vital)
        intent.tx_done(wire.SendStatus.Sent if sent else wire.SendStatus.Failed)

    def run(
        self, handler: Callable[[Any], bool] | None, limit: float | timedelta | None = None
    ) -> object:
        if self._needs_repair:
            self._needs_repair = False
            _repair_process()
        end = None if limit is None else _deadline(limit)
        if handler is wire.TransmitOnly:
            if self._mailbox.has_unsent:
                self._mailbox.wait([], None if end is None else max(0, end - time.monotonic()))
            return self._mailbox.has_unsent
        self._aborted = False
        while not self._aborted:
            if not self._turn:
                self._gather(end)
            if self._turn:
                if handler is None:
                    return self._turn.popleft()
                if not handler(self._turn.popleft()):
                    return wire.Thespian__Run_HandlerResult(False)
            elif end is not None and time.monotonic() >= end:
                return wire.Thespian__Run_Expired()
        return wire.Thespian__Run_Terminated()

    def _deliver(self, message: object, sender: str | None = None) -> None:
        address = ActorAddress(sender or self._mailbox.name)
        self._turn.append(wire.ReceiveEnvelope(address, message))

    def _gather(self, end: float | None) -> None:
        """Fill one turn: ready descriptors, due timers, then mail, so that none starves."""
        if self._timers and (end is None or self._timers[0][0] < end):
            end = self._timers[0][0]
        if self._mailbox.received or self._to_self:
            end = 0.0
        timeout_s = None if end is None else max(0.0, end - time.monotonic())
        try:
            ready = self._mailbox.wait([self._alarm.fileno(), *self._watched], timeout_s)
            if self._alarm.fileno() in ready:
                ready.remove(self._alarm.fileno())
                self._alarm.recv(4096)
            if ready:
                self._deliver(thespian.WatchMessage(ready))
            now = time.monotonic()
            while self._timers and self._timers[0][0] <= now:
                self._deliver(heapq.heappop(self._timers)[2])
            if self._to_self:
                self._deliver(self._to_self.popleft())
            received = self._mailbox.received
            # A descriptor brings a batch of work. At one message for each, a ping would wait
            # behind the rest of the mail for so long that a flooded actor would pass for hung.
            for _ in range(len(received) if ready else min(1, len(received))):
                sender, message = pickle.loads(received.popleft())
                self._deliver(message, sender)
        except Exception:
            log.exception("the actor's mailbox failed")  # Thespian would exit without a word.
            raise


class _Base(multiprocCommon.multiprocessCommon):  # type: ignore[misc]
    transportType = _Transport  # noqa: N815

    def _startAdmin(self, _admin: object, starter: object, capabilities: Any, logs: object) -> None:
        endpoint = _Endpoint(capabilities[_FOLDER], os.getpid(), _ADMIN)
        arguments = (endpoint, starter, capabilities, logs, self.mpcontext)
        admin = self.mpcontext.Process(target=_run_admin, args=arguments)
        admin.start()
        multiprocCommon.detach_child(admin)
        if not isinstance(self.transport.run(None, _ADMIN_START_S), wire.ReceiveEnvelope):
            raise thespian.ActorSystemStartupFailure("the actor system's admin did not start")


def _run_admin(
    endpoint: _Endpoint, starter: object, capabilities: object, logs: object, context: object
) -> None:
    """Thespian's own admin, as an ordinary child and with no logger process."""
    transport = _Transport(endpoint)
    admin = multiprocCommon.MultiProcAdmin(
        transport, transport.myAddress, capabilities, logs, context
    )
    admin.asLogger = transport.myAddress
    signal.signal(signal.SIGCHLD, admin.signalChildDied)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # The launcher orders the shutdown.
    transport.scheduleTransmit(None, wire.TransmitIntent(starter, EndpointConnected(0)))
    admin._activate()
    admin.run()


def _name_message(envelope: Any) -> str:
    return type(envelope.message).__name__


def _deadline(period: float | timedelta) -> float:
    return time.monotonic() + (period.total_seconds() if isinstance(period, timedelta) else period)


def _repair_process() -> None:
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
