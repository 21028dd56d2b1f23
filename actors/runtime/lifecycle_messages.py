"""What the launcher, the supervisor and the workers say to each other."""

from dataclasses import dataclass

from thespian.actors import ActorAddress

from actors.runtime.system import Launch
from protocols.messages import Message


@dataclass(frozen=True)
class Predecessor:
    """What a restarted worker knows of the one that it replaces."""

    last_alive_at: float
    crashes: int
    """In a row, with no steady run between them."""
    memento: object


@dataclass(frozen=True)
class Colleague:
    address: ActorAddress
    incarnation: int
    methods: frozenset[str]


class Start(Message):
    launch: Launch
    role: str
    predecessor: Predecessor | None = None


class Born(Message):
    """Sent before any start-up work, so that a worker that hangs in it can be killed."""

    pid: int


class Ready(Message):
    methods: frozenset[str]


class Roster(Message):
    """The workers that are ready, by role. Sent to each of them at every change."""

    version: int
    workers: dict[str, Colleague]


class Ping(Message):
    pass


class Pong(Message):
    roster_version: int


class Remember(Message):
    memento: object


class Hire(Message):
    role: str


class Stop(Message):
    pass


class Heartbeat(Message):
    """From the supervisor to the launcher."""

    pid: int
    ready: bool


class Ended(Message):
    """The supervisor's last word: every worker is gone."""

    failure: str | None
