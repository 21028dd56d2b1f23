"""Forwards one peer's calls to one service's socket, one at a time, from a bounded queue.

An urgent call skips the queue, and is sent again if the service restarts before it has answered.
"""

import asyncio
import json
import math
import time
from functools import partial

from ducklib.asyncio_client import AsyncioClient, UnixEndpoint
from protocols import rpc
from protocols.errors import Code, RpcError, UnreachableError
from protocols.method import Lane
from protocols.pending_requests import OnReply
from protocols.rpc_client_core import HandshakeCall
from protocols.services import Layout, Service
from protocols.session import DECLARE, HELLO, OLDEST_CLIENT, Hello, Peer, hello_timeout_s
from transports.rpc.call_queue import CallQueue
from transports.rpc.session import PeerCall, PeerSession
from transports.rpc.urgent_calls import UrgentCalls

MAX_WAITING = 32
STALE_S = 0.5
"""A setpoint that has waited longer is dropped, as the service would treat it as fresh input."""
CLOSE_TIMEOUT_S = 1.0
"""How long a disconnected peer's queued calls are still forwarded."""
RESEND_URGENT_FOR_S = 3.0

_NO_HELLO = Hello(api_version=OLDEST_CLIENT)
"""Stands for a peer that has sent none, so that it gets no answer which only a new client knows."""
_RESEND_AFTER_S = 0.05
_GRACE_S = 1.0  # Added to each timeout, so that the service's more detailed error arrives first.
_ENVELOPE_BYTES = 256  # Room in a request line for everything except the params.


class Forwarder:
    def __init__(self, session: PeerSession, service: Service, layout: Layout, peer: Peer) -> None:
        self._session = session
        self._service = service
        self._queue = CallQueue[PeerCall](self._start, self._disconnect_if_closed)
        endpoint = UnixEndpoint(layout.socket(service))
        handshake = [HandshakeCall(DECLARE, peer)]
        self._client = AsyncioClient(endpoint, handshake, self._on_event, self._on_lost)
        self._urgent = UrgentCalls(self._queue, self._send_urgent, self._answer_urgent)
        self._sent_hello: Hello | None = None
        """What the service has answered on this connection."""
        self._awaiting_hello: PeerCall | None = None
        self._streams: set[str] = set()
        self._silent_calls: list[PeerCall] = []

    def enqueue(self, call: PeerCall) -> None:
        queue = self._queue
        if call.method.urgent:
            self._urgent.add(call)
            self._cancel_motion(by=call)
            return
        queue.remove(partial(_supersedes, call))
        if len(queue.waiting) >= MAX_WAITING:
            message = f"{MAX_WAITING} calls already wait for {self._service.name}"
            raise RpcError(Code.BUSY, f"{message}: read their answers first")
        queue.waiting.append(call)
        queue.run()

    def close(self) -> None:
        """Disconnect once the queued calls are forwarded. The session must already be closed."""
        # The timer keeps the whole session in memory, so it is set only if calls are unfinished.
        if not self._queue.idle:
            asyncio.get_running_loop().call_later(CLOSE_TIMEOUT_S, self._client.close)
        self._disconnect_if_closed()

    def _disconnect_if_closed(self) -> None:
        if self._session.closed and self._queue.idle:
            self._client.close()

    def _cancel_motion(self, by: PeerCall) -> None:
        cancelled = self._queue.remove(lambda each: each.method.is_motion(each.params))
        if (unsent := self._awaiting_hello) and unsent.method.is_motion(unsent.params):
            cancelled.insert(0, unsent)
            self._awaiting_hello = None
        for call in cancelled:
            self._session.cancel(call.id, call.method, f"your {by.method.name} cancelled it")

    def _send_urgent(self, call: PeerCall, on_reply: OnReply) -> None:
        def on_outcome(outcome: object) -> None:
            in_time = time.monotonic() < call.at + RESEND_URGENT_FOR_S
            if isinstance(outcome, UnreachableError) and in_time:
                loop = asyncio.get_running_loop()
                loop.call_later(_RESEND_AFTER_S, self._send_urgent, call, on_reply)
            else:
                on_reply(outcome)

        self._client.call_json(call.method.name, b"{}", on_outcome, call.method.timeout_s)

    def _answer_urgent(self, call: PeerCall, outcome: object) -> None:
        match outcome:
            case UnreachableError():
                self._session.reply(call.id, self._unavailable(outcome))
            case RpcError():
                self._session.reply(call.id, outcome)
            case {"accepted": False, "reason": str(reason), "cause": str(cause)} if call.id is None:
                error = RpcError(Code.BUSY, f"{call.method.name}: {reason}", cause)
                self._session.reply(None, error)
            case _:
                self._session.reply(call.id, _dump(outcome))

    def _start(self, call: PeerCall) -> None:
        self._queue.pause()
        try:
            params = self._encode(call)
        except RpcError as error:
            self._finish(call, error)
            return
        if len(self._silent_calls) >= MAX_WAITING:
            # A `silent` call that succeeds is never answered, so the client keeps it in memory.
            # Closing the connection frees those calls, and the next call reconnects.
            self._silent_calls.clear()
            self._client.close()
        hello = self._session.hello or _NO_HELLO
        if self._sent_hello is hello and call.method.lane is Lane.PROMPT:
            self._forward(call, params)
        else:
            # Check with `hello` that the service answers. If the service is frozen, `hello` times
            # out within seconds, whereas the call itself may have a timeout of minutes.
            self._awaiting_hello = call
            on_reply = partial(self._on_hello, hello, call, params)
            self._client.call(HELLO, hello, on_reply, hello_timeout_s(self._service))

    def _on_hello(self, hello: Hello, call: PeerCall, params: bytes, outcome: object) -> None:
        cancelled = self._awaiting_hello is None
        self._awaiting_hello = None
        if cancelled:
            self._queue.resume()
        elif isinstance(outcome, RpcError):
            self._finish(call, outcome)
        else:
            self._sent_hello = hello
            self._forward(call, params)

    def _forward(self, call: PeerCall, params: bytes) -> None:
        method = call.method
        if method.latest_wins and time.monotonic() - call.at > STALE_S:
            message = f"{method.name} waited too long for {self._service.name}"
            self._finish(call, RpcError(Code.INTERNAL, message))
        elif call.id is None:
            self._client.notify_json(method.name, params)
            self._queue.resume()
        elif method.silent:
            self._silent_calls.append(call)
            on_reply = partial(self._on_silent_reply, call)
            self._client.call_json(method.name, params, on_reply, math.inf)
            self._queue.resume()
        else:
            timeout_s = method.timeout_s + _GRACE_S
            self._client.call_json(method.name, params, partial(self._finish, call), timeout_s)

    def _finish(self, call: PeerCall, outcome: object) -> None:
        if isinstance(outcome, UnreachableError):
            # Fail the queued calls too, or each of them would wait for its own timeout.
            failed = (call, *self._queue.waiting)
            self._queue.waiting.clear()
            for each in failed:
                self._session.reply(each.id, self._unavailable(outcome))
        elif isinstance(outcome, RpcError):
            self._session.reply(call.id, outcome)
        else:
            self._session.reply(call.id, _dump(outcome))
            if call.method.streams:
                self._streams.add(call.method.streams.name)
        self._queue.resume()

    def _on_silent_reply(self, call: PeerCall, outcome: object) -> None:
        """A `silent` method is answered only if it fails. Report that for the newest call only."""
        if isinstance(outcome, RpcError) and self._silent_calls[-1:] == [call]:
            lost = isinstance(outcome, UnreachableError)
            self._session.reply(call.id, self._unavailable(outcome) if lost else outcome)

    def _encode(self, call: PeerCall) -> bytes:
        """Encode the params as JSON. Raises RpcError if the service could not parse them.

        The service's own parse error would carry no request id, so it could not be matched to
        the call.
        """
        try:
            params = _dump(call.params)
        except ValueError:
            message = f"{call.method.name}: numbers must be finite"
            raise RpcError(Code.INVALID_PARAMS, message) from None
        limit = self._service.max_line_bytes
        if len(params) + _ENVELOPE_BYTES > limit:
            message = f"{self._service.name} takes lines of up to {limit} bytes"
            raise RpcError(Code.INVALID_REQUEST, message)
        return params

    def _on_event(self, event: rpc.Request) -> None:
        self._session.send_event(event.method, _dump(event.params))

    def _on_lost(self, reason: RpcError) -> None:
        self._sent_hello = None
        if self._streams:
            ended = " and ".join(sorted(self._streams))
            message = f"{self._unavailable(reason).message}; subscribe again for {ended}"
            self._session.send_error(None, RpcError(Code.INTERNAL, message))
            self._streams.clear()

    def _unavailable(self, error: RpcError) -> RpcError:
        return RpcError(Code.INTERNAL, f"{self._service.name} is unavailable: {error.message}")


def _supersedes(newer: PeerCall, older: PeerCall) -> bool:
    notifications = newer.id is None and older.id is None
    return notifications and newer.method is older.method and newer.method.latest_wins


def _dump(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()
