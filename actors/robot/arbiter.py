"""Decides which caller may move the robot.

A "lease" gives one caller the legs or the head for a short time. A "stop" refuses a moving caller's
twists until that caller sends zero or pauses. A "halt" refuses all motion until it is resumed.
"""

import math
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated

from pydantic import PlainSerializer, ValidateAs

from actors.runtime.rpc_messages import Caller
from protocols.robot import PAUSE_S, CommandResult, Refusal
from protocols.session import Peer
from protocols.standing_orders import StandingOrders
from protocols.via_and_priority import Priority


class BodyPart(Enum):
    LEGS = "legs"
    HEAD = "head"


# The head's lease is longer, because quackd, a third-party client, resends only once a second.
LEASE_S = {BodyPart.LEGS: 1.0, BodyPart.HEAD: 2.5}

# Stand-in peers for the stops that the robot makes by itself. The driver is told, for example,
# "stopped by a fall".
BY_BUS_GAP = Peer(rank=Priority.LOCAL, name="a gap in the servo bus")
BY_FALL = Peer(rank=Priority.LOCAL, name="a fall")
BY_LIMIT = Peer(rank=Priority.LOCAL, name="a fault or a limit")
BY_RESTART = Peer(rank=Priority.LOCAL, name="a restart of robotd")
_BY_DELAY = Peer(rank=Priority.LOCAL, name="a delay of over a second")


class CommandRefusedError(Exception):
    """A command that will not be carried out. The message says why, and what to do."""

    def __init__(self, cause: Refusal, reason: str, holder: Peer | None = None) -> None:
        super().__init__(reason)
        self.cause = cause
        self.holder = holder

    def as_result(self) -> CommandResult:
        return CommandResult(accepted=False, reason=str(self), cause=self.cause)


@dataclass(frozen=True)
class Lease:
    holder: Caller
    until: float


@dataclass
class MoveRequest:
    """A caller's latest request for a twist, whether or not it was obeyed."""

    at: float
    """Minus infinity if the twist was zero."""
    stopped_by: Peer | None = None


# JSON keys must be strings, so a recording stores this dict as a list of pairs.
_Pairs = list[tuple[Caller | Peer, MoveRequest]]
_MoveRequests = Annotated[
    dict[Caller | Peer, MoveRequest],
    ValidateAs(_Pairs, dict),
    PlainSerializer(lambda requests: list(requests.items()), return_type=_Pairs),
]


@dataclass
class ArbiterState:
    leases: dict[BodyPart, Lease] = field(default_factory=dict)
    requests: _MoveRequests = field(default_factory=dict)
    """The key is the Caller, which is one connection. When that closes, the key becomes its Peer,
    so that a stopped caller is still stopped after reconnecting."""
    unknown_callers: MoveRequest | None = None
    """Stands for the requests that were made while no control actor was running."""


class CommandArbiter:
    """Applies the rules for leases, stops and halts.

    A `neutral` command asks for no motion, as a centred stick does. It never takes over a lease.
    """

    def __init__(self, state: ArbiterState, orders: StandingOrders) -> None:
        self.state = state
        self._orders = orders

    def holder(self, part: BodyPart, now: float) -> Caller | None:
        lease = self.state.leases.get(part)
        return lease.holder if lease and now < lease.until else None

    def check(self, part: BodyPart, caller: Caller, now: float, *, neutral: bool = False) -> None:
        """Raises CommandRefusedError unless `caller` may command `part`."""
        if (halted_by := self._orders.halted_by) and not neutral:
            reason = f'halted by {halted_by}: run "robotctl robot resume"'
            raise CommandRefusedError(Refusal.HALTED, reason)
        self._check_lease(part, caller, now, may_take_over=not neutral)

    def check_power_down(self, caller: Caller, now: float) -> None:
        """Gamepad and local callers may always cut torque. Others must outrank any driver."""
        if Priority.LOCAL.outranks(caller.peer.rank):
            self._check_may_resume(caller)
            self._check_lease(BodyPart.LEGS, caller, now, may_take_over=True)

    def grant(self, part: BodyPart, caller: Caller, now: float) -> None:
        self.state.leases[part] = Lease(caller, now + LEASE_S[part])

    def check_twist(self, caller: Caller, arrived_at: float, now: float, *, neutral: bool) -> None:
        """Like `check` for the legs. A stopped caller must also have sent zero, or paused."""
        if neutral:
            self.let_go(caller)
        else:
            stopped_by = self._stopped_by(caller, arrived_at, now)
            self.note_twist(caller, now, self._orders.halted_by or stopped_by)
            if stopped_by and not self._orders.halted_by:
                reason = f"stopped by {stopped_by}: send a zero twist, or pause, to go on"
                raise CommandRefusedError(Refusal.STOPPED, reason)
        self.check(BodyPart.LEGS, caller, arrived_at, neutral=neutral)

    def note_twist(self, caller: Caller, now: float, stopped_by: Peer | None) -> None:
        self.state.requests[caller] = MoveRequest(now, stopped_by)

    def let_go(self, caller: Caller) -> None:
        self.state.requests.pop(caller.peer, None)
        self.note_twist(caller, -math.inf, None)

    def stop(self, by: Peer) -> None:
        """Mark every caller that is asking for motion as stopped.

        If only the lease's holder were stopped, a caller waiting for the lease would take over.
        """
        for request in filter(None, (*self.state.requests.values(), self.state.unknown_callers)):
            request.stopped_by = by

    def halt(self, caller: Caller) -> None:
        halted_by = self._orders.halted_by
        if halted_by is None or caller.peer.rank.outranks(halted_by.rank):
            self._orders.halted_by = caller.peer
        self.state.leases.clear()

    def resume(self, caller: Caller) -> None:
        self._check_may_resume(caller)
        self._orders.halted_by = None

    def release(self, caller: Caller, now: float) -> None:
        """Drop the leases of a connection that has closed, and forget expired move requests."""
        state = self.state
        state.leases = {part: each for part, each in state.leases.items() if each.holder != caller}
        request = state.requests.pop(caller, None)
        if request and now - request.at < PAUSE_S:
            state.requests[caller.peer] = request
        state.requests = {
            who: each
            for who, each in state.requests.items()
            if isinstance(who, Caller) or now - each.at < PAUSE_S
        }

    def on_restart(self, now: float) -> None:
        """Drop all leases, and stop every driver: the silence of a restart is not its pause."""
        self.state.leases.clear()
        self.state.requests = {
            who.peer if isinstance(who, Caller) else who: MoveRequest(now, BY_RESTART)
            for who, request in self.state.requests.items()
            if request.at > -math.inf
        }

    def _stopped_by(self, caller: Caller, arrived_at: float, now: float) -> Peer | None:
        state = self.state
        earlier = state.requests.get(caller) or state.requests.get(caller.peer)
        earlier = earlier or state.unknown_callers
        if earlier and earlier.stopped_by and arrived_at - earlier.at < PAUSE_S:
            return earlier.stopped_by
        return _BY_DELAY if now - arrived_at >= PAUSE_S else None

    def _check_lease(
        self, part: BodyPart, caller: Caller, now: float, *, may_take_over: bool
    ) -> None:
        holder = self.holder(part, now)
        if holder is None or holder == caller:
            return
        if not (may_take_over and caller.peer.outranks(holder.peer)):
            reason = f"{holder.peer} has the {part.value}"
            raise CommandRefusedError(Refusal.LEASE_HELD, reason, holder.peer)

    def _check_may_resume(self, caller: Caller) -> None:
        priority = caller.peer.rank
        halted_by = self._orders.halted_by
        if halted_by and priority is not Priority.LOCAL and halted_by.rank.outranks(priority):
            who_may = "only that priority, a higher one or the local socket may resume"
            raise CommandRefusedError(Refusal.HALTED, f"halted by {halted_by}: {who_may}")
