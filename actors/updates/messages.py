"""The messages between updaterd's updates actor and its on-demand workers."""

from protocols.actor_messages import Message, WorkerRequest
from protocols.base_models import Params
from protocols.update import Progress


class JobRequest(WorkerRequest):
    """The reply is the update engine's result, or an RpcError."""

    component: str


class ClientCall(JobRequest):
    method: str
    params: Params
    requested_by: str
    leaving: str | None = None
    """The release that a rollback is to leave, if it has to wait for other jobs."""


class ScheduledCheck(JobRequest):
    pass


class Recover(JobRequest):
    starting: bool
    attempt: int = 1


class JobProgress(Message):
    progress: Progress


class PolicyCall(WorkerRequest):
    """The reply is the result of the `policy.*` method that takes these params, or an RpcError."""

    params: Params


class RecoverPolicies(WorkerRequest):
    pass
