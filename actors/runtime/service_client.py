"""An asyncio actor's connections to other services. Every outcome comes back as a callback."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import ValidationError

from actors.runtime.base_actor import BaseActor
from ducklib.asyncio_client import AsyncioClient, UnixEndpoint
from protocols import rpc, session
from protocols.base_models import Params
from protocols.errors import RpcError
from protocols.method import AnyMethod, Lane, Method, P, R
from protocols.rpc_client_core import HandshakeCall
from protocols.services import Service

RESUBSCRIBE_S = 1.0


class ServiceClient:
    """Calls other services, on one connection for each service and lane.

    If `peer` is given, each connection declares it to the service as the caller's identity.
    `on_lost` gets the error when a connection for calls is lost or cannot be made. An exception in
    any callback crashes the actor, just as an exception in a message handler does.
    """

    def __init__(
        self,
        actor: BaseActor[Any],
        peer: session.Peer | None,
        on_lost: Callable[[RpcError], None] = lambda _: None,
    ) -> None:
        self.actor = actor
        self._handshake = [HandshakeCall(session.DECLARE, peer)] if peer else []
        self._on_lost = partial(actor.run_handler, on_lost)
        self._connections: dict[tuple[Service, Lane], AsyncioClient] = {}

    def request(
        self,
        method: Method[P, R],
        params: P,
        on_reply: Callable[[R | RpcError], None],
        timeout_s: float | None = None,
    ) -> None:
        on_reply = partial(self.actor.run_handler, on_reply)
        self._connection_for(method).call(method, params, on_reply, timeout_s)

    def notify(self, method: Method[P, Any], params: P) -> None:
        self._connection_for(method).notify_json(method.name, method.encode_params(params))

    def subscribe(
        self,
        method: Method[P, Any],
        params: P,
        on_event: Callable[[Any], None],
        service: Service | None = None,
    ) -> "ServiceSubscription":
        """Subscribe to a stream, and subscribe again whenever it breaks.

        `on_event` gets the subscribe call's result, then the events, then an RpcError if the
        stream breaks. The caller must pass `service` if the method is one that every service has.
        """
        connect = partial(self._connect, service or _service_of(method))
        return ServiceSubscription(self.actor, connect, method, params, on_event)

    def close(self) -> None:
        """Close the connections, which fails any pending request. Subscriptions stay open."""
        for connection in self._connections.values():
            connection.close()

    def _connection_for(self, method: AnyMethod) -> AsyncioClient:
        service = _service_of(method)
        if (service, method.lane) not in self._connections:
            self._connections[service, method.lane] = self._connect(service, on_lost=self._on_lost)
        return self._connections[service, method.lane]

    def _connect(self, service: Service, **callbacks: Callable[[Any], None]) -> AsyncioClient:
        endpoint = UnixEndpoint(self.actor.launch.socket(service))
        return AsyncioClient(endpoint, self._handshake, **callbacks)


class ServiceSubscription:
    """A subscription on its own connection. It subscribes again whenever the connection ends."""

    def __init__(
        self,
        actor: BaseActor[Any],
        connect: Callable[..., AsyncioClient],
        method: AnyMethod,
        params: Params,
        on_event: Callable[[Any], None],
    ) -> None:
        self._actor = actor
        self._method = method
        self._params = params
        self._deliver = partial(actor.run_handler, on_event)
        self._connection = connect(on_event=self._on_notification, on_lost=self._on_error)
        self._last_error: str | None = None
        self._retry: asyncio.TimerHandle | None = None
        self._active = False
        self._subscribe()

    def cancel(self) -> None:
        self._active = False
        self._connection.close()
        if self._retry:
            self._retry.cancel()

    def _subscribe(self) -> None:
        self._active = True
        self._connection.call(self._method, self._params, self._on_reply)

    def _on_reply(self, outcome: object) -> None:
        if isinstance(outcome, RpcError):
            self._on_error(outcome)
        else:
            self._last_error = None
            self._deliver(outcome)

    def _on_notification(self, notification: rpc.Request) -> None:
        stream = self._method.streams
        if stream and notification.method == stream.name:
            try:
                event = stream.decode(notification.params)
            except ValidationError:
                self._actor.drops.count(f"unreadable {stream.name} events")
            else:
                self._deliver(event)

    def _on_error(self, error: RpcError) -> None:
        if not self._active:
            return
        self.cancel()
        self._retry = asyncio.get_running_loop().call_later(RESUBSCRIBE_S, self._subscribe)
        if error.message != self._last_error:
            self._last_error = error.message
            self._deliver(error)


def _service_of(method: AnyMethod) -> Service:
    if method.service is None:
        raise ValueError(f"every service has {method.name}: say which one to call")
    return method.service
