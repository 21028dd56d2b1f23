"""One client of a service's socket: who it is, what it may call, and what it subscribes to."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

from actors.runtime.launch_context import Launch
from actors.runtime.rpc_messages import Call, Caller, EncodedResult
from ducklib.rate_limiter import RateLimiter
from protocols import table
from protocols.access import Account, DaemonSettings
from protocols.base_models import NO_PARAMS, Empty, Params
from protocols.errors import Code, RpcError
from protocols.method import AnyMethod, Effect
from protocols.pending_requests import OnReply
from protocols.session import DECLARE, Peer
from transports.rpc.session import PeerCall, PeerChannel, PeerSession
from transports.rpc.urgent_calls import UrgentCalls

log = logging.getLogger(__name__)


class Server(Protocol):
    launch: Launch
    settings: DaemonSettings

    def route(self, call: Call[Any], on_reply: OnReply | None) -> None: ...
    def update_subscribed_events(self) -> None: ...
    def on_client_closed(self, client: "ClientHandler") -> None: ...


@dataclass
class EventSchedule:
    """Decides which events to send, so that a subscriber gets no more than the rate it chose."""

    period_s: float
    due_at: float = 0.0

    def is_due(self, now: float) -> bool:
        # An event may be slightly early. Otherwise, when events are published at exactly the
        # subscriber's rate, timing jitter could cause every second event to be dropped.
        return now >= self.due_at - min(self.period_s / 4, 0.005)

    def advance(self, now: float) -> None:
        self.due_at = max(self.due_at + self.period_s, now + self.period_s / 2)


class ClientHandler:
    """Checks and routes one client's calls. Unless it is urgent, each waits for the last answer."""

    session: PeerSession

    def __init__(self, server: Server, number: int, account: Account, channel: PeerChannel) -> None:
        self.caller = Caller(number, account.default_peer(), account.uid, account.pid)
        self.subscriptions: dict[str, EventSchedule] = {}
        self.may_declare = True
        self.declared = False
        self._server = server
        self._account = account
        self._channel = channel
        self._audit_limiters = defaultdict[str, RateLimiter](lambda: RateLimiter(per_s=1))

    def find(self, name: str) -> AnyMethod:
        return table.find(name, self._server.launch.service)

    def serve(self, call: PeerCall) -> None:
        method = call.method
        try:
            self._account.check_call(method, self._server.settings.access)
        except RpcError:
            if call.id is not None:
                log.warning("audit: denied %s to %s", method.name, self.caller)
            raise
        params = method.decode_params(call.params)
        if method is DECLARE:
            self._declare(params)
            self.session.reply(call.id, DECLARE.encode_result(Empty()))
            return
        self.may_declare = False
        self._audit(call)
        if method.urgent:
            self._urgent_calls.add(call)
        elif call.id is None:
            self._server.route(self._as_message(call, params), None)
        else:
            self.session.input.pause()
            self._request(call, partial(self._on_reply, call, params), params)

    def evict(self, reason: RpcError) -> None:
        self._channel.disconnect(reason)
        self.session.close()

    def close(self) -> None:
        self._server.on_client_closed(self)

    def is_due(self, event: str, now: float) -> bool:
        schedule = self.subscriptions.get(event)
        return schedule is not None and schedule.is_due(now) and not self.session.congested

    def send_if_subscribed(self, event: str, params: bytes, now: float) -> None:
        schedule = self.subscriptions.get(event)
        if schedule and schedule.is_due(now):
            schedule.advance(now)
            self.session.send_event(event, params)

    @cached_property
    def _urgent_calls(self) -> UrgentCalls:
        return UrgentCalls(
            self.session.input, partial(self._request, params=NO_PARAMS), self._answer
        )

    def _request(self, call: PeerCall, on_reply: OnReply, params: Params) -> None:
        try:
            self._server.route(self._as_message(call, params), on_reply)
        except RpcError as error:
            on_reply(error)

    def _as_message(self, call: PeerCall, params: Params) -> Call[Any]:
        hello = self.session.hello
        client = hello.client if hello else None
        return Call(call.method.name, params, self.caller, call.at, client, self.session.client_api)

    def _declare(self, peer: Peer) -> None:
        if not self.may_declare:
            raise RpcError(Code.INVALID_REQUEST, "a connection declares its peer once, and first")
        # A behaviour's claim is ignored and not refused, so that its file also runs on a laptop.
        if not self._account.behaviour:
            self._account.check_claim(peer)
            self.caller = Caller(self.caller.connection, peer, self.caller.uid, self.caller.pid)
        self.may_declare = False
        self.declared = True

    def _audit(self, call: PeerCall) -> None:
        """Log who made a call, unless it is a read or a setpoint.

        A notification that keeps repeating (a held button) is logged once.
        """
        if call.method.effect is Effect.READS or call.method.latest_wins:
            return
        limiter = self._audit_limiters[call.method.name]
        if call.id is not None or limiter.allow(call.at):
            log.info("audit: %s by %s", call.method.name, self.caller)
        limiter.empty(call.at)

    def _answer(self, call: PeerCall, outcome: EncodedResult | RpcError) -> None:
        if isinstance(outcome, RpcError):
            self.session.reply(call.id, outcome)
        elif not call.method.silent:
            result, _ = outcome
            self.session.reply(call.id, result)

    def _on_reply(self, call: PeerCall, params: Params, outcome: EncodedResult | RpcError) -> None:
        self._answer(call, outcome)
        if not isinstance(outcome, RpcError):
            if call.method.streams:
                hz = getattr(params, "hz", None)
                self.subscriptions[call.method.streams.name] = EventSchedule(1 / hz if hz else 0.0)
                self._server.update_subscribed_events()
            _, trailer = outcome
            if trailer:
                self._channel.write(trailer)
                self.session.close()
        self.session.input.resume()
