"""What flockd's `flock` and `lan` workers tell each other.

They print as their names alone: Thespian formats what it carries, and one holds a password.
"""

from dataclasses import dataclass, field

from protocols.flock_membership import Membership
from protocols.flock_messages import FlockMessage

FLOCK_ROLE, LAN_ROLE = "flock", "lan"


@dataclass(frozen=True, repr=False)
class ConnectToBroker:
    """To `lan`, whenever it comes up and at each join or leave. A repeat changes nothing."""

    membership: Membership | None


@dataclass(frozen=True, repr=False)
class Send:
    """To `lan`: publish these in order. They never come back."""

    messages: tuple[FlockMessage, ...]


@dataclass(frozen=True, repr=False)
class Delivered:
    """To `flock`: what other nodes published, in order, less echoes and repeats."""

    messages: tuple[FlockMessage, ...]


@dataclass(frozen=True, repr=False)
class BrokerState:
    """To `flock`, whenever it comes up and at each change; for counts, once a second at most."""

    connected: bool = False
    """And subscribed."""
    problem: str | None = None
    """Why not, in words for the owner."""
    counts: dict[str, int] = field(default_factory=dict)
    """Messages by what became of them: sent, received, echo, malformed and so on."""
    announced: str | None = None
    """The name under which the robot is announced on the LAN."""
    announce_problem: str | None = None
