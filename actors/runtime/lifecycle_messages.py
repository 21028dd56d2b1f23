"""The messages between the supervisor and its workers."""

from dataclasses import dataclass

from thespian.actors import ActorAddress

from actors.runtime.launch_context import Launch
from protocols.actor_messages import Message


@dataclass(frozen=True)
class RestartInfo:
    """What a restarted worker knows of the one that it replaces."""

    last_alive_at: float
    crashes: int
    """How many times in a row the worker has crashed, with no long run in between."""
    saved_state: object


@dataclass(frozen=True)
class WorkerRef:
    address: ActorAddress
    generation: int
    """Changes when the worker is restarted, so that other workers can detect the restart."""
    methods: frozenset[str]


class Start(Message):
    launch: Launch
    role: str
    restart_info: RestartInfo | None = None


class Started(Message):
    """A worker sends its pid first, so that the supervisor can kill it if its start-up hangs."""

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
    table_version: int


class Heartbeat(Message):
    """An on-demand worker is making progress, though it is too busy to read its pings."""


class SaveState(Message):
    state: object


class Restarting(Message):
    """The worker is about to exit by its own choice, and wants a new process in its place."""


class SpawnWorker(Message):
    """Asks for an on-demand worker, to serve one request of the worker `requester`."""

    role: str
    requester: str
    request_id: int


class StopWorker(Message):
    """The on-demand worker for this request has replied, and is no longer needed."""

    role: str
    request_id: int


class KillWorker(Message):
    """Asks for the on-demand worker in a role to be killed, whatever it is doing."""

    role: str


class WorkerSpawned(Message):
    """The on-demand worker that was started for this request is ready to receive it."""

    role: str
    request_id: int


class WorkerExited(Message):
    """The on-demand worker for this request has ended, whether or not it had replied."""

    role: str
    request_id: int


class Stop(Message):
    pass
