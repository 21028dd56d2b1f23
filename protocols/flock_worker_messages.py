"""The messages between flockd's `flock` worker (the logic) and its `lan` worker (the network)."""

from dataclasses import field

from protocols.actor_messages import Message
from protocols.flock_membership import Membership
from protocols.flock_messages import FlockMessage

FLOCK_ROLE = "flock"
LAN_ROLE = "lan"


class ConnectToBroker(Message):
    """Sent to `lan` when it starts, and at each join or leave. Repeating it has no effect."""

    membership: Membership | None


class Publish(Message):
    """Asks `lan` to publish these messages in order. They are not echoed back."""

    messages: tuple[FlockMessage, ...]


class Received(Message):
    """Gives `flock` the messages that other nodes published, in order and without duplicates."""

    messages: tuple[FlockMessage, ...]


class LanStatus(Message):
    """Sent to the `flock` worker at its start and each change. `counts` changes once a second."""

    connected: bool = False  # To the broker, and subscribed to the flock's topics.
    problem: str | None = None  # Why it is not connected, worded for the robot's owner.
    counts: dict[str, int] = field(default_factory=dict)  # Messages sent, received, malformed...
    announced: str | None = None  # The robot's mDNS name.
    announce_problem: str | None = None
