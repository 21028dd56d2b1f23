"""The actor in a service's main process: it starts, pings, restarts and stops the workers.

The supervisor must not open a device or start a thread, because every worker is forked from it.
"""

import contextlib
import logging
import os
import signal
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from thespian.actors import ActorAddress, ChildActorExited

from actors.runtime import lifecycle_messages as lifecycle
from actors.runtime import log_setup
from actors.runtime.base_actor import BaseActor
from actors.runtime.dispatch import handles
from actors.runtime.liveness import Liveness
from actors.runtime.restart_policy import RestartPolicy
from ducklib.backoff import Backoff
from protocols.actor_messages import Message
from protocols.services import Worker

STEADY_S = 10.0
MAX_CRASHES = 6

log = logging.getLogger(__name__)


class _PingsDue(Message):
    pass


class _RestartDue(Message):
    role: str


class _StopOverdue(Message):
    role: str
    pid: int | None = None
    """Given for an on-demand worker, whose role may have a new process by then."""


def _restart_policy() -> RestartPolicy:
    return RestartPolicy(Backoff(0.1, 4.0, factor=3), STEADY_S, MAX_CRASHES)


@dataclass
class _Role:
    """The state of one named worker that is kept across restarts of its process."""

    worker: Worker
    policy: RestartPolicy = field(default_factory=_restart_policy)
    last_alive_at: float = 0.0
    saved_state: object = None
    spawn_requests: deque[lifecycle.SpawnWorker] = field(default_factory=deque)


@dataclass
class _Child:
    role: str
    address: ActorAddress
    liveness: Liveness
    spawned_for: lifecycle.SpawnWorker | None
    pid: int | None = None
    table_version: int = 0
    has_unread_ping: bool = False
    asked_for_restart: bool = False


def _kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


class Supervisor(BaseActor[object]):
    """Keeps one service's workers running.

    `notify` sends a message such as "READY=1" to systemd. Once the supervisor has exited,
    `failure` says what went wrong, or is None after a clean stop.
    """

    def __init__(self, notify: Callable[[str], None], kill: Callable[[int], None] = _kill) -> None:
        super().__init__()
        self.failure: str | None = "the supervisor crashed: exiting, which ends every worker"
        self._notify = notify
        self._kill = kill
        self._children: dict[str, _Child] = {}
        self._table_version = 0
        self._ping_round = 0
        self._reported_ready = False
        self._stopping = False

    @handles(lifecycle.Start)
    def _on_start(self, start: lifecycle.Start) -> None:
        self.launch = start.launch
        log_setup.name_process(start.role)
        self._roles = {worker.role: _Role(worker) for worker in self.launch.service.workers}
        for name, role in self._roles.items():
            if not role.worker.on_demand:
                self._create(name)
        self._on_pings_due(_PingsDue())

    @handles(lifecycle.SpawnWorker)
    def _on_spawn_worker(self, request: lifecycle.SpawnWorker) -> None:
        self._roles[request.role].spawn_requests.append(request)
        self._spawn_next()

    @handles(lifecycle.StopWorker)
    def _on_stop_worker(self, request: lifecycle.StopWorker) -> None:
        child = self._children.get(request.role)
        if child and child.spawned_for and child.spawned_for.request_id == request.request_id:
            self.send(child.address, lifecycle.Stop())
            self.send_after(self.launch.service.stop_s, _StopOverdue(child.role, child.pid))

    @handles(lifecycle.KillWorker)
    def _on_kill_worker(self, request: lifecycle.KillWorker) -> None:
        child = self._children.get(request.role)
        if child and child.pid is not None:
            log.warning("killing %s (pid %d) on request", child.role, child.pid)
            self._kill(child.pid)

    @handles(_RestartDue)
    def _on_restart_due(self, due: _RestartDue) -> None:
        self._create(due.role)

    @handles(lifecycle.Started)
    def _on_started(self, started: lifecycle.Started) -> None:
        if child := self._child_at(self.sender):
            child.pid = started.pid

    @handles(lifecycle.Ready)
    def _on_ready(self, ready: lifecycle.Ready) -> None:
        if child := self._child_at(self.sender):
            child.liveness.on_answer(self.now())
            log.info("%s is ready, pid %s", child.role, child.pid)
            worker = lifecycle.WorkerRef(self.sender, self._table_version, ready.methods)
            self.workers[child.role] = worker
            self._send_worker_table()
            if request := child.spawned_for:
                spawned = lifecycle.WorkerSpawned(child.role, request.request_id)
                self.tell(request.requester, spawned)
            self._spawn_next()

    @handles(lifecycle.Pong)
    def _on_pong(self, pong: lifecycle.Pong) -> None:
        if child := self._child_at(self.sender):
            child.liveness.on_answer(self.now())
            child.table_version = pong.table_version
            child.has_unread_ping = False
        if not self._reported_ready and all(map(self._is_ready, self._roles.values())):
            self._reported_ready = True
            self._notify("READY=1")

    @handles(lifecycle.Heartbeat)
    def _on_heartbeat(self, _: lifecycle.Heartbeat) -> None:
        if child := self._child_at(self.sender):
            child.liveness.on_answer(self.now())

    @handles(lifecycle.SaveState)
    def _on_save_state(self, save: lifecycle.SaveState) -> None:
        if child := self._child_at(self.sender):
            self._roles[child.role].saved_state = save.state

    @handles(lifecycle.Restarting)
    def _on_restarting(self, _: lifecycle.Restarting) -> None:
        if child := self._child_at(self.sender):
            child.asked_for_restart = True

    @handles(_PingsDue)
    def _on_pings_due(self, due: _PingsDue) -> None:
        self._ping_round += 1
        for role, child in self._children.items():
            if self._ping_round % self._roles[role].worker.ping_every:
                continue
            child.liveness.on_ping()
            if child.liveness.hung and child.pid is not None:
                log.error("%s (pid %d) is hung: killing it", role, child.pid)
                self._kill(child.pid)
            elif role in self.workers and not child.has_unread_ping:
                # An on-demand worker may block for hours, and pings must not fill its mailbox.
                child.has_unread_ping = self._roles[role].worker.on_demand
                self.send(child.address, lifecycle.Ping())
        self._notify("WATCHDOG=1")
        self.send_after(self.launch.service.ping_s, due)

    @handles(ChildActorExited)
    def _on_child_exited(self, notice: ChildActorExited) -> None:
        child = self._child_at(notice.childAddress)
        if child is None:
            return
        del self._children[child.role]
        self.workers.pop(child.role, None)
        self._send_worker_table()
        if request := child.spawned_for:
            self.tell(request.requester, lifecycle.WorkerExited(child.role, request.request_id))
        if self._stopping:
            self._stop_next()
        elif self._roles[child.role].worker.on_demand:
            self._spawn_next()
        else:
            self._cancel_spawns_for(child.role)
            self._restart(child)

    @handles(lifecycle.Stop)
    def _on_stop(self, _: lifecycle.Stop) -> None:
        self._notify("STOPPING=1")
        self._stop(failure=None)

    @handles(_StopOverdue)
    def _on_stop_overdue(self, overdue: _StopOverdue) -> None:
        child = self._children.get(overdue.role)
        if child and child.pid is not None and overdue.pid in (None, child.pid):
            log.warning("%s did not stop in time: killing it", overdue.role)
            self._kill(child.pid)

    def _create(self, name: str, spawned_for: lifecycle.SpawnWorker | None = None) -> None:
        if self._stopping:
            return
        role = self._roles[name]
        address = self.createActor(role.worker.actor)
        self._children[name] = _Child(name, address, self._liveness(role.worker), spawned_for)
        restart = lifecycle.RestartInfo(role.last_alive_at, role.policy.crashes, role.saved_state)
        self.send(address, lifecycle.Start(self.launch, name, restart if restart.crashes else None))

    def _liveness(self, worker: Worker) -> Liveness:
        service = self.launch.service
        if worker.on_demand:
            return Liveness(service.ping_s, round(worker.max_silence_s / service.ping_s))
        return Liveness(
            service.ping_s * worker.ping_every, service.max_missed_pings // worker.ping_every
        )

    def _restart(self, child: _Child) -> None:
        if child.asked_for_restart:
            self._create(child.role)
            return
        role = self._roles[child.role]
        ran_s = 0.0
        if period := child.liveness.working_period(self.now()):
            ready_at, role.last_alive_at = period
            ran_s = role.last_alive_at - ready_at
        delay_s = role.policy.delay_after_crash_s(ran_s)
        if delay_s is None:
            self._stop(f"{child.role} keeps dying: giving up; the cause is in the lines above")
        else:
            log.error("%s died: restarting it in %.1f s", child.role, delay_s)
            self.send_after(delay_s, _RestartDue(child.role))

    def _spawn_next(self) -> None:
        for name, role in self._roles.items():
            requests = role.spawn_requests
            if requests and requests[0].requester in self.workers and name not in self._children:
                self._create(name, requests.popleft())

    def _cancel_spawns_for(self, requester: str) -> None:
        """Drop a dead worker's spawn requests, and stop the on-demand workers started for it.

        An on-demand worker that is already serving its request finishes it before it stops.
        """
        for role in self._roles.values():
            wanted = (each for each in role.spawn_requests if each.requester != requester)
            role.spawn_requests = deque(wanted)
        for child in self._children.values():
            if child.spawned_for and child.spawned_for.requester == requester:
                child.spawned_for = None
                self.send(child.address, lifecycle.Stop())

    def _stop(self, failure: str | None) -> None:
        if not self._stopping:
            self._stopping = True
            self._stop_reason = failure
            self._stop_next()

    def _stop_next(self) -> None:
        remaining = [role for role in self._roles if role in self._children]
        if remaining:
            self.send(self._children[remaining[-1]].address, lifecycle.Stop())
            self.send_after(self.launch.service.stop_s, _StopOverdue(remaining[-1]))
        else:
            self.failure = self._stop_reason
            self.exit()

    def _child_at(self, address: ActorAddress) -> _Child | None:
        return next((child for child in self._children.values() if child.address == address), None)

    def _send_worker_table(self) -> None:
        self._table_version += 1
        for role in self.workers:
            self.tell(role, lifecycle.WorkerTable(self._table_version, self.workers))

    def _is_ready(self, role: _Role) -> bool:
        """Whether the worker has the latest table of workers. On-demand ones are not waited for."""
        child = self._children.get(role.worker.role)
        return role.worker.on_demand or bool(child and child.table_version == self._table_version)
