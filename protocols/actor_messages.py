"""The base classes of everything that one actor sends another."""

from dataclasses import dataclass, field
from typing import Any, Self, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Message:
    """Each subclass is a frozen dataclass whose repr is only its class name.

    Thespian, the actor framework, may log a message, so the repr must not reveal any secret.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True, repr=False)(cls)

    def __repr__(self) -> str:
        return type(self).__name__

    @property
    def vital(self) -> bool:
        """Whether it is kept when its receiver is so far behind that messages are dropped."""
        return False

    def pack(self) -> dict[str, Any]:
        """The fields to send. A frequent message overrides this, to send only built-in types."""
        return vars(self)

    @classmethod
    def unpack(cls, fields: dict[str, Any]) -> Self:
        message = object.__new__(cls)
        vars(message).update(fields)
        return message


class Timer(Message):
    """An actor sends it to itself with `set_timer`. It arrives at `at`, on the monotonic clock."""

    at: float


class WorkerRequest(Message):
    """Sent with `Actor.request_worker`, which fills in these fields. Answer it with `reply`."""

    request_id: int | None = field(default=None, kw_only=True)
    reply_role: str = field(default="", kw_only=True)

    @property
    def name(self) -> str:
        """The request's name in error messages."""
        return type(self).__name__

    def addressed(self, request_id: int, reply_role: str) -> Self:
        """A copy with these fields. `dataclasses.replace` would take several times as long."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), request_id=request_id, reply_role=reply_role)
        return copy


class Reply(Message):
    request_id: int
    outcome: object
    """The result, or an RpcError."""

    @property
    def vital(self) -> bool:
        return True
