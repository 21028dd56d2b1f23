"""Handlers that run in the socket actor, the worker that serves a service's JSON-RPC socket.

Running there lets them answer while another worker hangs.
"""

from typing import Any, Protocol, cast

from actors.runtime.actor import Actor
from actors.runtime.dispatch import Handlers, S
from actors.runtime.rpc_messages import Call, Caller
from protocols.actor_messages import Message
from protocols.errors import RpcError
from protocols.services import SOCKET_ROLE
from protocols.session import Peer


class Clients(Protocol):
    """What the socket actor knows about its connected clients."""

    def is_due(self, event: str) -> bool:
        """Whether publishing this event now would reach any subscriber."""

    def declared_peers(self) -> list[Peer]: ...

    def is_subscribed(self, caller: Caller) -> bool: ...

    def evict(self, caller: Caller, reason: RpcError) -> None: ...


class InlineHandlers(Handlers[S]):
    """Receives every message for which the socket actor (`host`) has no handler of its own.

    The socket actor also relays urgent calls such as `robot.stop`, so a handler must not block,
    fsync a file or start a program. Give such work to a worker, with `host.request_worker`.
    """

    def __init__(self, host: Actor[Any], clients: Clients) -> None:
        self.host = host
        self.clients = clients
        self.launch = host.launch
        self.settings = cast(S, host.launch.settings)

    def before_call(self, call: Call[Any]) -> None:
        """Called before each call is routed, to any worker. Raise RpcError to refuse it."""

    def now(self) -> float:
        return self.host.now()

    def send_after(self, delay_s: float, message: Message) -> None:
        self.host.send_after(delay_s, message)

    def tell(self, role: str, message: object) -> None:
        if role == SOCKET_ROLE:
            self.host.dispatch(message)
        else:
            self.host.tell(role, message)
