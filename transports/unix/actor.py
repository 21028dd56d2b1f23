"""The actor that listens on a service's unix socket, and calls other services for its workers."""

from functools import partial

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.dispatch import handles
from actors.runtime.rpc_messages import ServiceRequest, StreamEvent, Subscribe, Unsubscribe
from actors.runtime.service_client import ServiceSubscription
from actors.runtime.socket_activation import inherited_listener, listen
from protocols import table
from protocols.access import DaemonSettings
from transports.unix.call_router import SocketServer
from transports.unix.connection import UnixConnection


class SocketActor(SocketServer, AsyncioActor[DaemonSettings]):
    def on_start(self) -> None:
        self._worker_subscriptions: dict[tuple[str, str], ServiceSubscription] = {}
        path = self.launch.socket(self.launch.service)
        # A lock file lets only one copy of the service run, so an existing socket file is stale.
        self.listener = inherited_listener(path) or listen(path)
        self.spawn(self.accept())
        super().on_start()

    def on_worker_down(self, role: str) -> None:
        for subscriber, method in list(self._worker_subscriptions):
            if subscriber == role:
                self._on_unsubscribe(Unsubscribe(role, method))
        super().on_worker_down(role)

    @handles(ServiceRequest)
    def _on_service_request(self, request: ServiceRequest) -> None:
        method = table.METHODS[request.method]
        self.request(method, request.params, partial(self.reply, request), request.timeout_s)

    @handles(Subscribe)
    def _on_subscribe(self, message: Subscribe) -> None:
        def forward(event: object) -> None:
            self.tell(message.role, StreamEvent(message.method, event))

        self._on_unsubscribe(Unsubscribe(message.role, message.method))
        subscription = self.services.subscribe(
            table.METHODS[message.method], message.params, forward
        )
        self._worker_subscriptions[message.role, message.method] = subscription

    @handles(Unsubscribe)
    def _on_unsubscribe(self, message: Unsubscribe) -> None:
        if subscription := self._worker_subscriptions.pop((message.role, message.method), None):
            subscription.cancel()

    async def accept(self) -> None:
        connection = partial(UnixConnection, self.open_session, self.settings.access)
        await self.loop.create_unix_server(connection, sock=self.listener)
