"""JSON-RPC as actor messages: what a service's socket actor and its other workers exchange."""

from dataclasses import dataclass
from typing import Generic

from protocols.errors import RpcError
from protocols.messages import Message
from protocols.method import P
from protocols.models import Params
from protocols.session import Peer


@dataclass(frozen=True)
class Caller:
    connection: int
    """Never reused, not even by a restarted socket actor."""
    peer: Peer
    uid: int
    pid: int

    def __str__(self) -> str:
        return f"{self.peer.name} [{self.peer.rank}, uid {self.uid}]"


class Call(Message, Generic[P]):
    """A checked and authorised call."""

    method: str
    params: P
    caller: Caller
    at: float
    """When it entered the robot, so that a backlog cannot pass for fresh input."""
    ticket: int | None
    """None for a notification."""


class Answer(Message):
    ticket: int
    outcome: bytes | RpcError
    """The result as JSON, or the error."""
    trailer: bytes = b""
    """Raw bytes to follow the line, after which the connection closes."""


class Disconnected(Message):
    """A connection that had made calls has closed."""

    caller: Caller


class Publish(Message):
    event: str
    params: bytes
    at: float
    connection: int | None = None
    """One connection to tell, in place of the event's subscribers."""


class SubscribedEvents(Message):
    """The events that have a subscriber. Sent at every change."""

    events: frozenset[str]


class Request(Message):
    """Call another service. Exactly one Reply comes back."""

    role: str
    ticket: int
    method: str
    params: Params
    timeout_s: float


class Reply(Message):
    ticket: int
    outcome: object
    """The result, or an RpcError."""


class Follow(Message):
    """Subscribe to another service's stream, and subscribe again whenever it ends."""

    role: str
    method: str
    params: Params


class Unfollow(Message):
    role: str
    method: str


class Heard(Message):
    method: str
    news: object
    """The subscription's result, one of its events, or the RpcError that ended it."""
