"""What the launcher, the supervisor and the workers say to each other."""

from dataclasses import dataclass

from thespian.actors import ActorAddress

from actors.runtime.system import Launch
from protocols.messages import Message


@dataclass(frozen=True)
class RestartInfo:
    """What a restarted worker knows of the one that it replaces."""

    last_alive_at: float
    crashes: int
    """In a row, with no steady run between them."""
    memento: object


@dataclass(frozen=True)
class WorkerRef:
    address: ActorAddress
    incarnation: int
    methods: frozenset[str]


class Start(Message):
    launch: Launch
    role: str
    predecessor: RestartInfo | None = None


class Started(Message):
    """Sent before any start-up work, so that a worker that hangs in it can be killed."""

    pid: int


class Ready(Message):
    methods: frozenset[str]


class WorkerTable(Message):
    """The workers that are ready, by role. Sent to each of them at every change."""

    version: int
    workers: dict[str, WorkerRef]


class Ping(Message):
    pass


class Pong(Message):
    roster_version: int


class SaveState(Message):
    memento: object


class SpawnWorker(Message):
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
