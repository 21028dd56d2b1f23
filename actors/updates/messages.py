"""What the updates actor and its job say to each other."""

from protocols.messages import Message
from protocols.models import Params
from protocols.update import Progress

JOB_ROLE, UPDATES_ROLE = "job", "updates"


class Order(Message):
    """Exactly one Finished comes back, unless the job dies."""

    component: str


class Requested(Order):
    method: str
    params: Params
    by: str


class Scheduled(Order):
    pass


class Recover(Order):
    starting: bool
    attempt: int = 1


class Progressed(Message):
    progress: Progress


class Finished(Message):
    outcome: object
    """The result, or an RpcError."""


class Dismissed(Message):
    """A job that left sooner could be reported dead before its Finished was read."""
