"""Requests that have been sent and not yet answered, each with a deadline."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from protocols.errors import RpcError

OnReply = Callable[[Any], None]
"""Called exactly once, with the result or with an RpcError."""


@dataclass
class _Pending:
    name: str
    target: str
    on_reply: OnReply
    timeout_s: float
    deadline: float


class PendingRequests:
    def __init__(self, first_id: int = 1) -> None:
        self._ids = itertools.count(first_id)
        self._pending: dict[object, _Pending] = {}

    def add(
        self, name: str, on_reply: OnReply, now: float, timeout_s: float, target: str = ""
    ) -> int:
        """Returns the id to send with the request."""
        request_id = next(self._ids)
        self._pending[request_id] = _Pending(name, target, on_reply, timeout_s, now + timeout_s)
        return request_id

    def settle(self, request_id: object, outcome: object) -> None:
        """Pass `outcome` to the request's callback. Does nothing if it is no longer pending."""
        if pending := self._pending.pop(request_id, None):
            pending.on_reply(outcome)

    def fail(self, error: RpcError, target: str = "") -> None:
        """Fail every request that was sent to `target`."""
        for request_id, pending in list(self._pending.items()):
            if pending.target == target:
                self.settle(request_id, error)

    def extend_deadlines(self, now: float) -> None:
        for pending in self._pending.values():
            pending.deadline = now + pending.timeout_s

    @property
    def next_deadline(self) -> float:
        return min((pending.deadline for pending in self._pending.values()), default=math.inf)

    def overdue(self, now: float) -> dict[object, str]:
        """The id of each request that is past its deadline, and the text for its error."""
        return {
            request_id: f"did not answer {pending.name} within {pending.timeout_s:g} s"
            for request_id, pending in self._pending.items()
            if pending.deadline <= now
        }
