"""JSON-RPC as actor messages: what a service's socket actor and its other workers exchange."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, Self

from protocols import table
from protocols.actor_messages import Message, WorkerRequest
from protocols.base_models import NO_PARAMS, Params
from protocols.method import P
from protocols.session import Peer
from protocols.via_and_priority import Priority


@dataclass(frozen=True)
class Caller:
    connection: int
    """The connection's number, which is never reused, not even by a restarted socket actor."""
    peer: Peer
    uid: int
    pid: int

    def __str__(self) -> str:
        return f"{self.peer.name} [{self.peer.rank}, uid {self.uid}]"


class Call(WorkerRequest, Generic[P]):
    """A client's call, checked and authorised. A notification has no `request_id`."""

    method: str
    params: P
    caller: Caller
    at: float
    """When the call reached the robot, so that a backlog is not mistaken for fresh input."""
    client: str | None = None
    """The name that the caller gave in `hello`."""
    client_api: int | None = None

    @property
    def name(self) -> str:
        return self.method

    @property
    def vital(self) -> bool:
        return table.METHODS[self.method].urgent

    def pack(self) -> dict[str, Any]:
        caller = self.caller
        plain = (caller.connection, str(caller.peer.rank), caller.peer.name, caller.uid, caller.pid)
        params = None if self.params is NO_PARAMS else self.params
        return vars(self) | {"caller": plain, "params": params}

    @classmethod
    def unpack(cls, fields: dict[str, Any]) -> Self:
        params = fields["params"] or NO_PARAMS
        return super().unpack(fields | {"caller": _caller(*fields["caller"]), "params": params})


@lru_cache(maxsize=64)
def _caller(connection: int, rank: str, name: str, uid: int, pid: int) -> Caller:
    return Caller(connection, Peer.model_construct(rank=Priority(rank), name=name), uid, pid)


EncodedResult = tuple[bytes, bytes]
"""The outcome of a Call that succeeded: its JSON, and a trailer, which is usually empty.

A trailer is raw bytes to send after the JSON line, after which the connection closes.
"""


class Disconnected(Message):
    """A connection that had made calls has closed."""

    caller: Caller


class Publish(Message):
    event: str
    params: bytes
    at: float
    connection: int | None = None
    """If set, the event goes only to this connection, and not to the event's subscribers."""


class SubscribedEvents(Message):
    """The events that have a subscriber. Sent at every change."""

    events: frozenset[str]


class ServiceRequest(WorkerRequest):
    """Asks the socket actor to call another service."""

    method: str
    params: Params
    timeout_s: float

    @property
    def name(self) -> str:
        return self.method


class Subscribe(Message):
    """Asks the socket actor to relay another service's stream to the worker `role`."""

    role: str
    method: str
    params: Params


class Unsubscribe(Message):
    role: str
    method: str


class StreamEvent(Message):
    method: str
    event: object
    """The subscription's result, one of its events, or the RpcError that ended it."""
