"""Routes the calls of a BLE, WebSocket, WebRTC or MQTT peer to the services that own them."""

from collections.abc import Callable

from protocols import table
from protocols.errors import Code, RpcError
from protocols.method import AnyMethod, Lane
from protocols.services import ROBOTD, Layout, Service
from protocols.session import Peer
from protocols.via_and_priority import Via
from transports.rpc.forwarder import Forwarder
from transports.rpc.session import PeerCall


class Gateway:
    """Looks up and forwards one peer's calls, as a `session.Router`. It needs a running event loop.

    `check` must raise RpcError for a call that the transport allows but this peer may not make.

    Each service has its own ordered queues of calls, so a dead or frozen service delays only the
    calls that are made to it. robotd has one queue, and every other service has one per `Lane`.
    """

    def __init__(
        self,
        layout: Layout,
        via: Via,
        peer: Peer,
        check: Callable[[PeerCall], None] = lambda _: None,
    ) -> None:
        self._layout = layout
        self._via = via
        self._peer = peer
        self._check = check
        self._forwarders: dict[tuple[Service, Lane], Forwarder] = {}

    def find(self, name: str) -> AnyMethod:
        method = table.find(name)
        if method.via & self._via:
            return method
        if self._via is Via.BLE:
            raise RpcError(Code.PERMISSION_DENIED, f"{name} is not available over Bluetooth")
        raise RpcError(Code.METHOD_NOT_FOUND, f"{name} is not available over the network")

    def serve(self, call: PeerCall) -> None:
        self._check(call)
        service = call.method.service
        if service is None:
            raise RpcError(Code.INVALID_REQUEST, f"no service answers {call.method.name}")
        # All calls to robotd share one connection, because robotd gives control of the robot to
        # a connection, and a peer with two would compete with itself.
        key = (service, Lane.PROMPT if service == ROBOTD else call.method.lane)
        if key not in self._forwarders:
            self._forwarders[key] = Forwarder(call.session, service, self._layout, self._peer)
        self._forwarders[key].enqueue(call)

    def close(self) -> None:
        for forwarder in self._forwarders.values():
            forwarder.close()
