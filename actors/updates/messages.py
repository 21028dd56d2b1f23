"""What the updates actor and its job say to each other."""

from protocols.messages import Message, WorkerRequest
from protocols.models import Params
from protocols.update import Progress

JOB_ROLE, UPDATES_ROLE = "job", "updates"


class Order(WorkerRequest):
    """The reply is the engine's result, or an RpcError."""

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
