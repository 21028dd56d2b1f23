"""Carries stops, halts, relaxes and shutdowns from the socket actor to the control actor.

Any other call fails if the control actor is down or dies. An order is kept until a control actor
has answered it, in a file if that takes long, so that it outlives the socket actor too.
"""

import math
from functools import partial
from typing import Any

from actors.robot.order_store import OrderFile
from actors.runtime.inline_handlers import InlineHandlers
from actors.runtime.rpc_messages import Call, Caller
from protocols import robot
from protocols.actor_messages import Message
from protocols.base_models import NoParams
from protocols.errors import Code, RpcError, UnreachableError
from protocols.standing_orders import UnconfirmedFile
from protocols.via_and_priority import Priority

CONTROL_ROLE = "control"
SAVE_AFTER_S = 0.05
ANSWER_WITHIN_S = 3.0
"""After this long the caller is told that its order has yet to take effect."""

_REFUSABLE = (robot.RELAX.name, robot.SHUTDOWN.name)
_Kind = tuple[str, Priority, bool]


class RelayDue(Message):
    """The handlers must call `OrderRelay.on_timer` when they receive this."""


class OrderRelay:
    def __init__(self, handlers: InlineHandlers[Any]) -> None:
        self._handlers = handlers
        self._file = OrderFile(handlers.launch.layout, "unconfirmed.json")
        self._saved = self._file.read(UnconfirmedFile) or UnconfirmedFile(orders=())
        self._unconfirmed: dict[_Kind, Call[NoParams]] = {}
        """The latest order of each method and priority, which stands for the earlier ones."""
        self._unanswered: list[tuple[float, Call[NoParams]]] = []
        self._timer_set = False
        for order in self._saved.orders:
            caller = Caller(connection=0, peer=order.by, uid=0, pid=0)  # Its connection is gone.
            call = Call(order.method, NoParams(), caller, order.at)
            self._unconfirmed[_kind(call)] = call

    def submit(self, call: Call[NoParams]) -> None:
        self._unconfirmed[_kind(call)] = call
        self._unanswered.append((self._handlers.now() + ANSWER_WITHIN_S, call))
        self._send(call)
        self._set_timer()

    def on_control_up(self) -> None:
        for call in self._unconfirmed.values():
            self._send(call)

    def on_timer(self) -> None:
        self._timer_set = False
        self._save()
        while self._unanswered and self._unanswered[0][0] <= self._handlers.now():
            _, call = self._unanswered.pop(0)
            message = f"{call.method} has not taken effect yet, as the control loop is not running"
            promise = "it will as soon as the loop is back"
            if call.method in _REFUSABLE and Priority.LOCAL.outranks(call.caller.peer.rank):
                promise += ", unless a driver or a halt outranks you"
            self._handlers.reply(call, RpcError(Code.INTERNAL, f"{message}: {promise}"))
        if self._unanswered:
            self._set_timer()

    def _set_timer(self) -> None:
        if not self._timer_set:
            self._timer_set = True
            self._handlers.send_after(SAVE_AFTER_S, RelayDue())

    def _send(self, call: Call[NoParams]) -> None:
        on_reply = partial(self._on_reply, call)
        self._handlers.host.request_worker(CONTROL_ROLE, call, on_reply, math.inf)

    def _on_reply(self, call: Call[NoParams], outcome: object) -> None:
        if isinstance(outcome, UnreachableError):
            return
        is_latest = self._unconfirmed.get(_kind(call)) is call
        if is_latest:
            del self._unconfirmed[_kind(call)]
            if self._saved.orders:
                self._save()
        unanswered = self._unanswered
        self._unanswered = []
        for deadline, each in unanswered:
            if each is call or (is_latest and _kind(each) == _kind(call)):
                self._handlers.reply(each, outcome)
            else:
                self._unanswered.append((deadline, each))

    def _save(self) -> None:
        orders = [
            {"method": call.method, "by": call.caller.peer, "at": call.at}
            for call in self._unconfirmed.values()
        ]
        if (contents := UnconfirmedFile.model_validate({"orders": orders})) != self._saved:
            self._saved = contents
            self._file.write(contents)


def _kind(call: Call[NoParams]) -> _Kind:
    return call.method, call.caller.peer.rank, bool(call.caller.peer.behaviour)
