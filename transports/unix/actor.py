"""The socket actor: every service's front door, driven by the method table."""

import asyncio
import itertools
import logging
import os
import socket
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.handlers import handles
from actors.runtime.inline_handlers import INLINE_ROLE, InlineHandlers, InlineTimer
from actors.runtime.rpc_messages import (
    Answer,
    Call,
    Disconnected,
    Follow,
    Publish,
    Request,
    SubscribedEvents,
    Unfollow,
)
from actors.runtime.system import resolve
from protocols import rpc, session, table
from protocols.access import DaemonSettings
from protocols.errors import Code, RpcError
from protocols.line_splitter import TooLong
from protocols.messages import Message
from protocols.method import AnyMethod, Effect
from transports.rpc.arrival_time import ArrivalClock
from transports.unix import coalescer
from transports.unix.connection import Connection, Subscription
from transports.unix.outbound import Outbound

MAX_CLIENTS = 64
PERISH_S = 0.25
_REPEAT_S = 1.0

log = logging.getLogger(__name__)


@dataclass
class _Unanswered:
    connection: Connection
    request_id: rpc.Id
    method: AnyMethod
    call: Call[Any]
    role: str
    deadline: asyncio.TimerHandle


class SocketActor(AsyncioActor[DaemonSettings]):
    _postmark: ArrivalClock | None = None

    def on_start(self) -> None:
        system = self.launch.system
        if system.service is None:
            raise ValueError(f"{system.name} has a socket actor but no service to listen as")
        self._service = system.service
        self._postmark = ArrivalClock(2 * system.ping_s, self.now())
        self._numbers = itertools.count(time.monotonic_ns())  # Never a predecessor's.
        self._connections: dict[int, Connection] = {}
        self._unanswered: dict[int, _Unanswered] = {}
        self._coalescer = coalescer.Coalescer()
        self._outbound = Outbound(self, self._deliver)
        self._desk: InlineHandlers[Any] | None = None
        listener = _listen(self.launch.socket(self._service))
        self.spawn(self._accept(listener))
        if system.desk:
            self._desk = desk = resolve(system.desk)(self)
            desk.on_start()

    def on_worker_up(self, role: str) -> None:
        self.tell(role, SubscribedEvents(self.subscribed_events))
        if self._desk:
            self._desk.on_worker_up(role)

    def on_worker_down(self, role: str) -> None:
        self._outbound.forget(role)
        error = RpcError(Code.INTERNAL, f"{self._service.name}'s {role} worker died mid-call")
        for ticket in [t for t, waiting in self._unanswered.items() if waiting.role == role]:
            self._on_answer(Answer(ticket, error))
        if self._desk:
            self._desk.on_worker_down(role)

    def dispatch(self, message: object) -> bool:
        self.arrival()  # The supervisor's pings are what shows that we were awake.
        return super().dispatch(message) or bool(self._desk and self._desk.dispatch(message))

    def arrival(self) -> float:
        """When input that is read now entered the robot."""
        return self._postmark.stamp(self.now()) if self._postmark else self.now()

    def is_due(self, event: str) -> bool:
        """Whether publishing this event now would reach anyone."""
        now = self.now()
        return any(s.is_due(now) and not c.congested for c, s in self._subscribers(event))

    def peers(self) -> list[session.Peer]:
        """Those whom a transport speaks for. Its own connections declare nobody."""
        return [each.caller.peer for each in self._connections.values() if each.declared]

    def admit(self, connection: Connection) -> bool:
        if len(self._connections) >= MAX_CLIENTS:
            self.drops.count("connections past the limit")
            message = f"{self._service.name} already has {MAX_CLIENTS} clients: close one first"
            connection.write(rpc.error_line(None, RpcError(Code.BUSY, message)))
            return False
        self._connections[connection.number] = connection
        return True

    def release(self, connection: Connection) -> None:
        del self._connections[connection.number]
        if not connection.may_declare:
            self._flush()
            self._broadcast(Disconnected(connection.caller))
            self._count_audience()

    def serve(self, connection: Connection, line: bytes | TooLong, at: float) -> None:
        request = rpc.parse_request(line)
        if isinstance(request, rpc.Malformed):
            connection.write(rpc.error_line(request.id, request.error))
            return
        try:
            self._serve(connection, request, at)
        except RpcError as error:
            if request.id is not None:
                connection.write(rpc.error_line(request.id, error))
            elif error.code != Code.INTERNAL:
                self.drops.count("malformed or forbidden notifications")

    def _serve(self, connection: Connection, request: rpc.Request, at: float) -> None:
        method = table.find(request.method, self._service)
        if request.id is None and not method.notifiable:
            raise RpcError(Code.INVALID_REQUEST, f"{method.name} needs an id")
        try:
            connection.account.check_call(method, self.settings.access)
        except RpcError:
            if request.id is not None:
                log.warning("audit: denied %s to %s", method.name, connection.caller)
            raise
        params = method.decode_params(request.params)
        if method.service is None:
            result = self._greet(connection, params)
            connection.write(rpc.result_line(request.id, method.encode_result(result)))
            return
        connection.may_declare = False
        self._audit(connection, method, notification=request.id is None)
        role = self._role_serving(method.name)
        ticket = None if request.id is None else next(self._numbers)
        call = Call(method.name, params, connection.caller, at, ticket)
        if ticket is not None and request.id is not None:
            connection.hold()
            deadline = self.loop.call_later(method.timeout_s, self._time_out, ticket)
            waiting = _Unanswered(connection, request.id, method, call, role, deadline)
            self._unanswered[ticket] = waiting
        elif method.latest_wins:
            self._thin(role, call)
            return
        self._flush()
        self._deliver(role, call)

    def _audit(self, connection: Connection, method: AnyMethod, *, notification: bool) -> None:
        """A held button repeats its notification, and such a run is logged once."""
        if method.effect is Effect.READS or method.latest_wins:
            return
        last_at, connection.called_at[method.name] = (
            connection.called_at.get(method.name),
            self.now(),
        )
        if not notification or last_at is None or self.now() - last_at > _REPEAT_S:
            log.info("audit: %s by %s", method.name, connection.caller)

    def _greet(self, connection: Connection, params: session.Hello | session.Peer) -> object:
        if isinstance(params, session.Hello):
            return session.welcome(params)
        if not connection.may_declare:
            raise RpcError(Code.INVALID_REQUEST, "a connection declares its peer once, and first")
        connection.account.check_claim(params)
        connection.speak_for(params)
        connection.may_declare, connection.declared = False, True
        return session.DECLARE.result()

    def _role_serving(self, method: str) -> str:
        if self._desk and method in self._desk.methods():
            return INLINE_ROLE
        for role, colleague in self.workers.items():
            if method in colleague.methods:
                return role
        raise RpcError(Code.INTERNAL, f"{self._service.name} is starting a worker: try again")

    def _thin(self, role: str, call: Call[Any]) -> None:
        was_holding = bool(self._coalescer)
        if self._coalescer.admits(call, self.now()):
            self._deliver(role, call)
        elif not was_holding:
            self.loop.call_later(coalescer.HOLD_S, self._flush)

    def _flush(self) -> None:
        for call in self._coalescer.release(self.now()):
            for role, colleague in self.workers.items():
                if call.method in colleague.methods:
                    self.tell(role, call)

    def _deliver(self, role: str, message: Message) -> None:
        if role == INLINE_ROLE and self._desk:
            self._desk.dispatch(message)
        else:
            self.tell(role, message)

    def _broadcast(self, message: Message) -> None:
        for role in (*self.workers, *([INLINE_ROLE] if self._desk else [])):
            self._deliver(role, message)

    def _time_out(self, ticket: int) -> None:
        method = self._unanswered[ticket].method
        message = f"{self._service.name} did not answer {method.name} within {method.timeout_s:g} s"
        self._on_answer(Answer(ticket, RpcError(Code.INTERNAL, message)))

    @handles(Answer)
    def _on_answer(self, answer: Answer) -> None:
        waiting = self._unanswered.pop(answer.ticket, None)
        if waiting is None:
            return
        waiting.deadline.cancel()
        connection, method = waiting.connection, waiting.method
        if isinstance(answer.outcome, RpcError):
            connection.write(rpc.error_line(waiting.request_id, answer.outcome))
        else:
            if not method.silent:
                connection.write(rpc.result_line(waiting.request_id, answer.outcome))
            if method.streams:
                hz = getattr(waiting.call.params, "hz", None)
                connection.subscriptions[method.streams.name] = Subscription(1 / hz if hz else 0.0)
                self._count_audience()
        if answer.trailer:
            connection.write(answer.trailer)
            connection.close()
        connection.proceed()

    @handles(Publish)
    def _on_publish(self, publish: Publish) -> None:
        now = self.now()
        if table.EVENTS[publish.event].drop_if_stale and now - publish.at > PERISH_S:
            self.drops.count(f"stale {publish.event} events")
            return
        line = rpc.request_line(None, publish.event, publish.params)
        if publish.connection is None:
            for connection, subscription in self._subscribers(publish.event):
                if subscription.is_due(now):
                    subscription.advance(now)
                    self._push(connection, line)
        elif publish.connection in self._connections:
            self._push(self._connections[publish.connection], line)

    def _push(self, connection: Connection, line: bytes) -> None:
        if connection.congested:
            self.drops.count("events for a slow reader")
        else:
            connection.write(line)

    def _subscribers(self, event: str) -> list[tuple[Connection, Subscription]]:
        connections = self._connections.values()
        return [(c, c.subscriptions[event]) for c in connections if event in c.subscriptions]

    def _count_audience(self) -> None:
        events = frozenset(e for each in self._connections.values() for e in each.subscriptions)
        if events != self.subscribed_events:
            self.subscribed_events = events
            self._broadcast(SubscribedEvents(events))

    @handles(Request)
    def _on_request(self, request: Request) -> None:
        self._outbound.request(request)

    @handles(Follow)
    def _on_follow(self, follow: Follow) -> None:
        self._outbound.follow(follow)

    @handles(Unfollow)
    def _on_unfollow(self, unfollow: Unfollow) -> None:
        self._outbound.unfollow(unfollow.role, unfollow.method)

    @handles(InlineTimer)
    def _on_desk_timer(self, timer: InlineTimer) -> None:
        self._deliver(INLINE_ROLE, timer.message)

    async def _accept(self, listener: socket.socket) -> None:
        limit = self._service.max_line_bytes
        server = await self.loop.create_unix_server(
            lambda: Connection(self, next(self._numbers), limit), sock=listener
        )
        await server.serve_forever()


def _listen(path: Path) -> socket.socket:
    path.unlink(missing_ok=True)  # The launcher holds the lock, so one that is there is stale.
    listener = socket.socket(socket.AF_UNIX)
    umask = os.umask(0o117)
    try:
        listener.bind(str(path))
    finally:
        os.umask(umask)
    listener.listen()
    return listener
