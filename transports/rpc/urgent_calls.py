"""One peer's stops, halts, relaxes and shutdowns, which are never queued behind other calls."""

from collections.abc import Callable
from functools import partial
from typing import Any

from protocols.pending_requests import OnReply
from transports.rpc.call_queue import CallQueue
from transports.rpc.session import PeerCall


class UrgentCalls:
    """Passes each call to `send` at once, and pauses `queue` until `answer` has its outcome.

    A flood is thinned without losing anything: while one call is unanswered, repeats of its method
    are collected. They are then sent as one call, whose outcome they share.
    """

    def __init__(
        self,
        queue: CallQueue[Any],
        send: Callable[[PeerCall, OnReply], None],
        answer: Callable[[PeerCall, Any], None],
    ) -> None:
        self._queue = queue
        self._send = send
        self._answer = answer
        self._repeats: dict[str, list[PeerCall]] = {}

    def add(self, call: PeerCall) -> None:
        if call.method.name in self._repeats:
            self._repeats[call.method.name].append(call)
        else:
            self._start([call])

    def _start(self, calls: list[PeerCall]) -> None:
        self._queue.pause()
        self._repeats[calls[-1].method.name] = []
        self._send(calls[-1], partial(self._finish, calls))

    def _finish(self, calls: list[PeerCall], outcome: object) -> None:
        for call in calls:
            self._answer(call, outcome)
        if repeats := self._repeats.pop(calls[-1].method.name):
            self._start(repeats)
        self._queue.resume()
