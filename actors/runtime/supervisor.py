"""The one actor that creates actors. It holds no device or thread, as a fork would inherit it."""

import contextlib
import logging
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass

from thespian.actors import ActorAddress, ChildActorExited

from actors.runtime import lifecycle_messages, log_setup
from actors.runtime.actor import BaseActor
from actors.runtime.handlers import handles
from actors.runtime.restart_policy import RestartPolicy
from actors.runtime.system import Worker
from protocols.messages import Message

log = logging.getLogger(__name__)


class _Round(Message):
    pass


class _Restart(Message):
    role: str


class _StopOverdue(Message):
    role: str


@dataclass
class _Child:
    worker: Worker
    address: ActorAddress
    pid: int | None = None
    colleague: lifecycle_messages.WorkerRef | None = None
    roster_version: int = 0


def _kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


class Supervisor(BaseActor[object]):
    """Restarts dead workers with back-off, kills hung ones, and gives up loudly."""

    def __init__(self) -> None:
        super().__init__()
        self.kill: Callable[[int], None] = _kill
        self._children: dict[str, _Child] = {}
        self._roster_version = 0
        self._rehire: set[str] = set()
        self._stopping = False
        self._failure: str | None = None

    @handles(lifecycle_messages.Start)
    def _on_start(self, start: lifecycle_messages.Start) -> None:
        self._launcher, self.launch = self.sender, start.launch
        log_setup.name_process(start.role)
        system = self.launch.system
        self._workers = {worker.role: worker for worker in system.workers}
        self._vigils = {
            role: RestartPolicy(system.ping_s, system.max_missed_pings) for role in self._workers
        }
        for worker in system.workers:
            if not worker.on_demand:
                self._create(worker.role)
        self._on_round(_Round())

    @handles(lifecycle_messages.SpawnWorker)
    def _on_hire(self, hire: lifecycle_messages.SpawnWorker) -> None:
        if hire.role in self._children:
            self._rehire.add(hire.role)  # The last job's worker is still on its way out.
        else:
            self._create(hire.role)

    @handles(_Restart)
    def _on_restart(self, restart: _Restart) -> None:
        self._create(restart.role)

    @handles(lifecycle_messages.Started)
    def _on_born(self, born: lifecycle_messages.Started) -> None:
        if child := self._child_at(self.sender):
            child.pid = born.pid

    @handles(lifecycle_messages.Ready)
    def _on_ready(self, ready: lifecycle_messages.Ready) -> None:
        if child := self._child_at(self.sender):
            child.colleague = lifecycle_messages.WorkerRef(
                self.sender, self._roster_version, ready.methods
            )
            self._vigils[child.worker.role].ready(self.now())
            log.info("%s is ready, pid %s", child.worker.role, child.pid)
            self._send_roster()

    @handles(lifecycle_messages.Pong)
    def _on_pong(self, pong: lifecycle_messages.Pong) -> None:
        if child := self._child_at(self.sender):
            self._vigils[child.worker.role].answered(self.now())
            if child.roster_version != pong.roster_version:
                child.roster_version = pong.roster_version
                self._beat()

    @handles(lifecycle_messages.SaveState)
    def _on_remember(self, remember: lifecycle_messages.SaveState) -> None:
        if child := self._child_at(self.sender):
            self._vigils[child.worker.role].memento = remember.memento

    @handles(_Round)
    def _on_round(self, _: _Round) -> None:
        for role, child in self._children.items():
            if child.worker.on_demand:
                continue
            if self._vigils[role].pinged() and child.pid is not None:
                log.error("%s (pid %d) is hung: killing it", role, child.pid)
                self.kill(child.pid)
            elif child.colleague:
                self.send(child.address, lifecycle_messages.Ping())
        self._beat()
        self.send_after(self.launch.system.ping_s, _Round())

    @handles(ChildActorExited)
    def _on_exit(self, notice: ChildActorExited) -> None:
        child = self._child_at(notice.childAddress)
        if child is None:
            return
        role = child.worker.role
        del self._children[role]
        self._send_roster()
        if self._stopping:
            self._stop_next()
        elif role in self._rehire:
            self._rehire.remove(role)
            self._create(role)
        elif not child.worker.on_demand:
            self._replace(role)

    @handles(lifecycle_messages.Stop)
    def _on_stop(self, _: lifecycle_messages.Stop) -> None:
        if not self._stopping:
            self._stopping = True
            self._stop_next()

    @handles(_StopOverdue)
    def _on_stop_overdue(self, overdue: _StopOverdue) -> None:
        child = self._children.get(overdue.role)
        if child and child.pid is not None:
            log.warning("%s did not stop in time: killing it", overdue.role)
            self.kill(child.pid)

    def _create(self, role: str) -> None:
        if self._stopping:
            return
        worker, vigil = self._workers[role], self._vigils[role]
        child = self._children[role] = _Child(worker, self.createActor(worker.actor))
        self.send(child.address, lifecycle_messages.Start(self.launch, role, vigil.restart_info))
        vigil.started()

    def _replace(self, role: str) -> None:
        delay_s = self._vigils[role].died(self.now())
        if delay_s is None:
            self._failure = f"{role} keeps dying: giving up; the cause is in the lines above"
            self._on_stop(lifecycle_messages.Stop())
        else:
            log.error("%s died: restarting it in %.1f s", role, delay_s)
            self.send_after(delay_s, _Restart(role))

    def _stop_next(self) -> None:
        remaining = [role for role in self._workers if role in self._children]
        if not remaining:
            self.send(self._launcher, lifecycle_messages.Ended(self._failure))
            return
        self.send(self._children[remaining[-1]].address, lifecycle_messages.Stop())
        self.send_after(self.launch.system.stop_s, _StopOverdue(remaining[-1]))

    def _child_at(self, address: ActorAddress) -> _Child | None:
        return next((child for child in self._children.values() if child.address == address), None)

    def _send_roster(self) -> None:
        self.workers = {r: c.colleague for r, c in self._children.items() if c.colleague}
        self._roster_version += 1
        for role in self.workers:
            self.tell(role, lifecycle_messages.WorkerTable(self._roster_version, self.workers))

    def _beat(self) -> None:
        """A service is ready once its workers are, and each of them knows of the others."""
        informed = [
            r for r, c in self._children.items() if c.roster_version == self._roster_version
        ]
        ready = self._roster_version > 0 and all(
            worker.on_demand or role in informed for role, worker in self._workers.items()
        )
        self.send(self._launcher, lifecycle_messages.Heartbeat(self.pid, ready))
