"""The messages between flockd's `flock` worker (the logic) and its `lan` worker (the network)."""

from dataclasses import field

from protocols.actor_messages import Message
from protocols.flock_membership_record import Membership
from protocols.flock_messages import FlockMessage

FLOCK_ROLE = "flock"
LAN_ROLE = "lan"


class ConnectToBroker(Message):
    """Tells `lan` which flock to connect to, or to disconnect if `membership` is None.

    It is sent when `lan` starts, and when the robot joins or leaves a flock. A repeat is ignored.
    """

    membership: Membership | None


class Publish(Message):
    """Asks `lan` to publish these messages in order. They do not come back in `Received`."""

    messages: tuple[FlockMessage, ...]


class Received(Message):
    """Gives `flock` the messages that other members published, in order, without duplicates."""

    messages: tuple[FlockMessage, ...]


class LanStatus(Message):
    """The state of `lan`, sent to `flock` when `flock` starts and whenever a field changes.

    `counts` is refreshed once a second.
    """

    connected: bool = False  # Connected to the broker, and subscribed to the flock's topics.
    problem: str | None = None  # Why it is not connected, worded for the robot's owner.
    counts: dict[str, int] = field(default_factory=dict)  # Messages sent, received, malformed...
    announced: str | None = None  # The robot's mDNS name.
    announce_problem: str | None = None
    host_name: str | None = None  # Such as ada.local.
    host_name_problem: str | None = None
