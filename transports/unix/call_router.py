"""What a service's socket actor does, apart from I/O: it turns calls into messages to workers."""

import itertools
import time
from collections import Counter
from dataclasses import replace
from typing import Any

from actors.runtime.actor import Actor
from actors.runtime.class_loader import resolve
from actors.runtime.dispatch import handles
from actors.runtime.inline_handlers import InlineHandlers
from actors.runtime.rpc_messages import Call, Caller, Disconnected, Publish, SubscribedEvents
from protocols import table
from protocols.access import Account, DaemonSettings
from protocols.actor_messages import Message
from protocols.errors import Code, RpcError
from protocols.pending_requests import OnReply
from protocols.session import Peer
from transports.rpc import limits
from transports.rpc.arrival_time import ArrivalClock
from transports.rpc.session import PeerChannel, PeerSession
from transports.unix import coalescer
from transports.unix.client_handler import ClientHandler

MAX_CLIENTS = 64
STALE_EVENT_S = 0.25


class _CoalescerDue(Message):
    pass


class SocketServer(Actor[DaemonSettings]):
    """The subclass `SocketActor` adds the unix socket. Tests run this class in virtual time."""

    _arrival_clock: ArrivalClock | None = None
    inline: InlineHandlers[Any] | None = None

    def on_start(self) -> None:
        service = self.launch.service
        self._arrival_clock = ArrivalClock(2 * service.ping_s, self.now())
        self._limits = replace(limits.UNIX_SOCKET, max_request_bytes=service.max_line_bytes)
        # Connection numbers start from the clock, so that they stay unique across restarts.
        self._numbers = itertools.count(time.monotonic_ns())
        self._clients: dict[int, ClientHandler] = {}
        self._coalescer = coalescer.Coalescer()
        if service.inline_handlers:
            self.inline = inline = resolve(service.inline_handlers)(self, self)
            inline.on_start()

    def on_worker_up(self, role: str) -> None:
        self.tell(role, SubscribedEvents(self.subscribed_events))
        if self.inline:
            self.inline.on_worker_up(role)

    def on_worker_down(self, role: str) -> None:
        if self.inline:
            self.inline.on_worker_down(role)

    def dispatch(self, message: object) -> bool:
        self._arrival_time()  # Each message tells the ArrivalClock that we have not stalled.
        return super().dispatch(message) or bool(self.inline and self.inline.dispatch(message))

    def open_session(self, account: Account, channel: PeerChannel) -> PeerSession:
        """Create the session of a new connection. It is never refused, as it may bring a stop."""
        if len(self._clients) >= MAX_CLIENTS:
            self._evict_a_client()
        number = next(self._numbers)
        client = self._clients[number] = ClientHandler(self, number, account, channel)
        client.session = PeerSession(self._limits, channel, client, self._arrival_time)
        return client.session

    def on_client_closed(self, client: ClientHandler) -> None:
        del self._clients[client.caller.connection]
        if not client.may_declare:
            self._send_held_calls()
            self._broadcast(Disconnected(client.caller))
            self.update_subscribed_events()

    def route(self, call: Call[Any], on_reply: OnReply | None) -> None:
        """Send a call to whichever worker serves it. A notification has no `on_reply`."""
        method = table.METHODS[call.method]
        if self.inline:
            self.inline.before_call(call)
        role = self._role_serving(call.method)
        if role is None:
            message = f"{self.launch.service.name} is starting a worker: try again"
            raise RpcError(Code.INTERNAL, message)
        if on_reply is None and (method.latest_wins or method.starts_motion):
            self._coalesce(role, call)
            return
        if method.urgent:
            self._coalescer.cancel(call.caller.connection)
        self._send_held_calls()
        if on_reply:
            self.request_worker(role, call, on_reply, method.timeout_s)
        else:
            self.tell(role, call)

    def tell(self, role: str, message: object) -> None:
        if role == self.role and self.inline:
            self.inline.dispatch(message)
        else:
            super().tell(role, message)

    def is_up(self, role: str) -> bool:
        return role == self.role or super().is_up(role)

    def is_due(self, event: str) -> bool:
        return any(client.is_due(event, self.now()) for client in self._clients.values())

    def declared_peers(self) -> list[Peer]:
        """The peers, such as a phone or a gamepad, on whose behalf transports have connected."""
        return [client.caller.peer for client in self._clients.values() if client.declared]

    def evict(self, caller: Caller, reason: RpcError) -> None:
        if client := self._clients.get(caller.connection):
            client.evict(reason)

    def is_subscribed(self, caller: Caller) -> bool:
        client = self._clients.get(caller.connection)
        return bool(client and client.subscriptions)

    def update_subscribed_events(self) -> None:
        events = frozenset(name for each in self._clients.values() for name in each.subscriptions)
        if events != self.subscribed_events:
            self.subscribed_events = events
            self._broadcast(SubscribedEvents(events))

    @handles(Publish)
    def _on_publish(self, publish: Publish) -> None:
        now = self.now()
        if table.EVENTS[publish.event].perishable and now - publish.at > STALE_EVENT_S:
            self.drops.count(f"stale {publish.event} events")
        elif publish.connection is None:
            for client in list(self._clients.values()):
                client.send_if_subscribed(publish.event, publish.params, now)
        elif publish.connection in self._clients:
            self._clients[publish.connection].session.send_event(publish.event, publish.params)

    def _evict_a_client(self) -> None:
        """Of the process with the most connections, close an unused one or the longest silent."""
        counts = Counter(client.caller.pid for client in self._clients.values())

        def dispensability(client: ClientHandler) -> tuple[int, bool, float]:
            return counts[client.caller.pid], client.may_declare, -client.session.last_input_at

        victim = max(self._clients.values(), key=dispensability)
        self.drops.count("connections past the limit")
        limit = f"{self.launch.service.name} has room for {MAX_CLIENTS} connections"
        victim.evict(RpcError(Code.BUSY, f"{limit}, and closed this one to admit another"))

    def _arrival_time(self) -> float:
        return self._arrival_clock.stamp(self.now()) if self._arrival_clock else self.now()

    def _role_serving(self, method: str) -> str | None:
        if self.inline and self.inline.has_handler(method):
            return self.role
        for role, worker in self.workers.items():
            if method in worker.methods:
                return role
        return None

    def _coalesce(self, role: str, call: Call[Any]) -> None:
        was_holding = bool(self._coalescer.held)
        if self._coalescer.admits(call, self.now()):
            self.tell(role, call)
        elif not was_holding:
            self.send_after(coalescer.HOLD_S, _CoalescerDue())

    @handles(_CoalescerDue)
    def _send_held_calls(self, _: _CoalescerDue | None = None) -> None:
        for call in self._coalescer.release(self.now()):
            if role := self._role_serving(call.method):
                self.tell(role, call)

    def _broadcast(self, message: Message) -> None:
        for role in self.workers:
            self.tell(role, message)
        if self.inline:
            self.inline.dispatch(message)
