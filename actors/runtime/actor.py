"""The base class of every worker: its life cycle, and its requests to workers and services.

A worker is one process of a service (a daemon), and its "role" is its name within that service.
"""

import math
import time
from collections.abc import Callable
from typing import Any, ClassVar, cast

from actors.runtime import lifecycle_messages as lifecycle
from actors.runtime import log_setup
from actors.runtime.base_actor import BaseActor
from actors.runtime.dispatch import S, handles
from actors.runtime.rpc_messages import ServiceRequest, StreamEvent, Subscribe, Unsubscribe
from protocols.actor_messages import Reply, Timer, WorkerRequest
from protocols.errors import Code, RpcError, UnreachableError
from protocols.method import AnyMethod, Method, P, R
from protocols.pending_requests import OnReply, PendingRequests
from protocols.services import SOCKET_ROLE

_RELAY_GRACE_S = 1.0


class SpawnError(UnreachableError):
    """An on-demand worker died before it was ready, so it never saw the request."""


class _DeadlineDue(Timer):
    pass


class Actor(BaseActor[S]):
    """A supervised worker. It cannot reach any other worker until its `on_start` has returned."""

    late_imports: ClassVar[tuple[str, ...]] = ()
    """Modules that the worker imports inside functions, listed so that `--self-test` loads them."""

    role: str
    restart_info: lifecycle.RestartInfo | None

    def __init__(self) -> None:
        super().__init__()
        self._table_version = 0
        # Seeded from the clock, so that ids stay unique across restarts.
        self._pending = PendingRequests(first_id=time.monotonic_ns())
        self._deadline_timer_at = math.inf
        self._awaiting_spawn: dict[int, WorkerRequest] = {}
        self._subscriptions: dict[str, tuple[Subscribe, Callable[[Any], None]]] = {}

    @classmethod
    def prepare(cls) -> None:
        """The supervisor calls this once for a `preloaded` worker, so that each start is faster."""

    def on_stop(self) -> None:
        """Called on `Stop`. An override must call `exit` within `Service.stop_s`."""
        self.exit()

    def is_up(self, role: str) -> bool:
        return role in self.workers

    def save_state(self, state: object) -> None:
        """Leave state with the supervisor. After a restart it is in `restart_info`."""
        self.send(self._supervisor, lifecycle.SaveState(state))

    def restart(self) -> None:
        """Exit, and be started again at once. It does not count as a crash."""
        self.send(self._supervisor, lifecycle.Restarting())
        self.exit()

    def request_worker(
        self, role: str, request: WorkerRequest, on_reply: OnReply, timeout_s: float
    ) -> None:
        """Send a request to another worker of this service.

        `on_reply` runs once, later, with the worker's reply. It gets an UnreachableError instead
        if the worker is down, dies or passes the deadline.
        """
        now = self.now()
        request_id = self._pending.add(request.name, on_reply, now, timeout_s, role)
        self._set_deadline_timer(now + timeout_s)
        request = request.addressed(request_id, self.role)
        if self.is_up(role):
            self.tell(role, request)
        else:
            error = self._unreachable("is starting a worker: try again")
            self.send_after(0, Reply(request_id, error))

    def spawn_worker(self, role: str, request: WorkerRequest, on_reply: OnReply) -> None:
        """Like `request_worker` with no deadline, but starts a process for this one request.

        A role has one process at a time, so requests are served in turn.
        """

        def stop_worker(outcome: object) -> None:
            # The worker exits only when told to. If it exited by itself, the news of its exit could
            # arrive before its reply, and fail the request.
            self.send(self._supervisor, lifecycle.StopWorker(role, request_id))
            on_reply(outcome)

        request_id = self._pending.add(request.name, stop_worker, self.now(), math.inf)
        request = request.addressed(request_id, self.role)
        self._awaiting_spawn[request_id] = request
        self.send(self._supervisor, lifecycle.SpawnWorker(role, self.role, request_id))

    def kill_worker(self, role: str) -> None:
        """Kill the on-demand worker in a role. Its request then fails, as after any death."""
        self.send(self._supervisor, lifecycle.KillWorker(role))

    def heartbeat(self) -> None:
        """An on-demand worker calls this during long work. See `Worker.max_silence_s`."""
        self.send(self._supervisor, lifecycle.Heartbeat())

    def request(
        self,
        method: Method[P, R],
        params: P,
        on_reply: Callable[[R | RpcError], None],
        timeout_s: float | None = None,
    ) -> None:
        """Call another service. `on_reply` runs once, later, with the result or the failure."""
        request = ServiceRequest(method.name, params, timeout_s or method.timeout_s)
        self.request_worker(SOCKET_ROLE, request, on_reply, request.timeout_s + _RELAY_GRACE_S)

    def subscribe(self, method: Method[P, Any], params: P, on_event: Callable[[Any], None]) -> None:
        """Stay subscribed to another service's stream, even if either side restarts.

        `on_event` gets the subscribe call's result, then the events, then an RpcError if the
        stream breaks. The subscription is then renewed, and that sequence starts again.
        """
        message = Subscribe(self.role, method.name, params)
        self._subscriptions[method.name] = (message, on_event)
        if self.is_up(SOCKET_ROLE):
            self.tell(SOCKET_ROLE, message)

    def unsubscribe(self, method: AnyMethod) -> None:
        if self._subscriptions.pop(method.name, None):
            self.tell(SOCKET_ROLE, Unsubscribe(self.role, method.name))

    @handles(Reply)
    def _on_reply(self, reply: Reply) -> None:
        self._pending.settle(reply.request_id, reply.outcome)

    @handles(StreamEvent)
    def _on_stream_event(self, message: StreamEvent) -> None:
        if message.method in self._subscriptions:
            _, on_event = self._subscriptions[message.method]
            on_event(message.event)

    @handles(lifecycle.WorkerSpawned)
    def _on_worker_spawned(self, spawned: lifecycle.WorkerSpawned) -> None:
        self.tell(spawned.role, self._awaiting_spawn.pop(spawned.request_id, lifecycle.Stop()))

    @handles(lifecycle.WorkerExited)
    def _on_worker_exited(self, exited: lifecycle.WorkerExited) -> None:
        error = self._died(exited.role)
        if self._awaiting_spawn.pop(exited.request_id, None):
            error = SpawnError(Code.INTERNAL, f"the {exited.role} worker died as it started")
        self._pending.settle(exited.request_id, error)

    @handles(_DeadlineDue)
    def _on_deadline_due(self, due: _DeadlineDue) -> None:
        if due.at == self._deadline_timer_at:
            self._deadline_timer_at = math.inf
            for request_id, text in self._pending.overdue(due.at).items():
                self._pending.settle(request_id, self._unreachable(text))
            self._set_deadline_timer(self._pending.next_deadline)

    def _set_deadline_timer(self, at: float) -> None:
        """Timers cannot be cancelled, so all requests share one, set for the earliest deadline."""
        if at < self._deadline_timer_at:
            self._deadline_timer_at = at
            self.set_timer(_DeadlineDue(at))

    def _unreachable(self, what: str) -> UnreachableError:
        return UnreachableError(Code.INTERNAL, f"{self.launch.service.name} {what}")

    def _died(self, role: str) -> UnreachableError:
        message = f"{self.launch.service.name}'s {role} worker died mid-call"
        return UnreachableError(Code.INTERNAL, message)

    @handles(lifecycle.Start)
    def _on_start(self, start: lifecycle.Start) -> None:
        self._supervisor = self.sender
        self.role = start.role
        self.launch = start.launch
        self.restart_info = start.restart_info
        self.settings = cast(S, start.launch.settings)
        log_setup.name_process(start.role)
        self.send(self._supervisor, lifecycle.Started(self.pid))
        self.on_start()
        self.send(self._supervisor, lifecycle.Ready(self.methods()))

    @handles(lifecycle.WorkerTable)
    def _on_worker_table(self, table: lifecycle.WorkerTable) -> None:
        if table.version <= self._table_version:
            return
        self._table_version = table.version
        before = {(role, each.generation) for role, each in self.workers.items()}
        self.workers = {role: each for role, each in table.workers.items() if role != self.role}
        after = {(role, each.generation) for role, each in self.workers.items()}
        for role, _ in after - before:
            # Send the table first, so that the new worker can reply to whatever we send next.
            self.tell(role, table)
        for role, _ in sorted(before - after):
            if role == SOCKET_ROLE:
                self.subscribed_events = frozenset()
                self.on_subscriptions_changed()
            self._pending.fail(self._died(role), role)
            self.on_worker_down(role)
        for role, _ in sorted(after - before):
            if role == SOCKET_ROLE:
                for message, _on_event in self._subscriptions.values():
                    self.tell(SOCKET_ROLE, message)
            self.on_worker_up(role)
        self._on_ping(lifecycle.Ping())

    @handles(lifecycle.Ping)
    def _on_ping(self, _: lifecycle.Ping) -> None:
        self.send(self._supervisor, lifecycle.Pong(self._table_version))

    @handles(lifecycle.Stop)
    def _on_stop(self, _: lifecycle.Stop) -> None:
        self.on_stop()
