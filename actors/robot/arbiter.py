"""Decides which caller may move the robot.

A "lease" gives one caller the legs or the head for a short time. A "stop" refuses a moving caller's
twists until that caller sends zero or pauses. A "halt" refuses all motion until it is resumed.
"""

from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated

from pydantic import PlainSerializer, ValidateAs

from actors.runtime.rpc_messages import Caller
from protocols.session import Peer
from protocols.via_and_priority import Priority


class BodyPart(Enum):
    LEGS = "legs"
    HEAD = "head"


# The head's lease is longer, because quackd, a third-party client, resends only once a second.
LEASE_S = {BodyPart.LEGS: 1.0, BodyPart.HEAD: 2.5}
PAUSE_S = 1.0
"""A caller that someone else stopped may move again once it has been silent for this long."""


class CommandRefusedError(Exception):
    """A command that will not be carried out. The message says why, and what to do."""

    def __init__(self, reason: str, holder: Peer | None = None) -> None:
        super().__init__(reason)
        self.holder = holder


@dataclass(frozen=True)
class Lease:
    holder: Caller
    until: float


@dataclass
class MoveRequest:
    """A caller's latest request for a non-zero twist, whether or not it was obeyed."""

    at: float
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
    halted_by: Peer | None = None
    leases: dict[BodyPart, Lease] = field(default_factory=dict)
    requests: _MoveRequests = field(default_factory=dict)
    """The key is the Caller, which is one connection. When that closes, the key becomes its Peer,
    so that a stopped caller is still stopped after reconnecting."""


class CommandArbiter:
    """Applies the rules for leases, stops and halts.

    A `neutral` command asks for no motion, as a centred stick does. It never takes over a lease.
    """

    def __init__(self, state: ArbiterState) -> None:
        self.state = state

    def holder(self, part: BodyPart, now: float) -> Caller | None:
        lease = self.state.leases.get(part)
        return lease.holder if lease and now < lease.until else None

    def check(self, part: BodyPart, caller: Caller, now: float, *, neutral: bool = False) -> None:
        """Raises CommandRefusedError unless `caller` may command `part`."""
        if (halted_by := self.state.halted_by) and not neutral:
            raise CommandRefusedError(f'halted by {halted_by}: run "robotctl robot resume"')
        holder = self.holder(part, now)
        if holder is None or holder == caller:
            return
        if neutral or not caller.peer.rank.outranks(holder.peer.rank):
            raise CommandRefusedError(f"{holder.peer} has the {part.value}", holder.peer)

    def check_power_down(self, caller: Caller, now: float) -> None:
        """Gamepad and local callers may always cut torque. Others must pass the legs' `check`."""
        if Priority.LOCAL.outranks(caller.peer.rank):
            self.check(BodyPart.LEGS, caller, now)

    def grant(self, part: BodyPart, caller: Caller, now: float) -> None:
        self.state.leases[part] = Lease(caller, now + LEASE_S[part])

    def check_twist(self, caller: Caller, now: float, *, neutral: bool) -> None:
        """Like `check` for the legs. A stopped caller must also have sent zero, or paused."""
        requests = self.state.requests
        earlier = requests.pop(caller, None) or requests.pop(caller.peer, None)
        if not neutral:
            stopped_by = earlier.stopped_by if earlier and now - earlier.at < PAUSE_S else None
            requests[caller] = MoveRequest(now, self.state.halted_by or stopped_by)
            if stopped_by and not self.state.halted_by:
                reason = f"stopped by {stopped_by}: send a zero twist, or pause, to go on"
                raise CommandRefusedError(reason)
        self.check(BodyPart.LEGS, caller, now, neutral=neutral)

    def stop(self, by: Peer, exempt: Caller | None = None) -> None:
        """Mark every caller that is asking for motion as stopped, except `exempt`.

        If only the lease's holder were stopped, a caller waiting for the lease would take over.
        """
        if exempt:
            self.state.requests.pop(exempt, None)
        for request in self.state.requests.values():
            request.stopped_by = by

    def halt(self, caller: Caller) -> None:
        state = self.state
        if state.halted_by is None or caller.peer.rank.outranks(state.halted_by.rank):
            state.halted_by = caller.peer
        state.leases.clear()
        self.stop(caller.peer)

    def resume(self, caller: Caller) -> None:
        priority = caller.peer.rank
        halted_by = self.state.halted_by
        if halted_by and priority is not Priority.LOCAL and halted_by.rank.outranks(priority):
            who_may = "only that priority, a higher one or the local socket may resume"
            raise CommandRefusedError(f"halted by {halted_by}: {who_may}")
        self.state.halted_by = None

    def release(self, caller: Caller, now: float) -> None:
        """Drop the leases of a connection that has closed, and forget expired move requests."""
        state = self.state
        state.leases = {part: each for part, each in state.leases.items() if each.holder != caller}
        if request := state.requests.pop(caller, None):
            state.requests[caller.peer] = request
        state.requests = {who: r for who, r in state.requests.items() if now - r.at < PAUSE_S}

    def release_all(self, now: float) -> None:
        self.state.leases.clear()
        for caller in list(self.state.requests):
            if isinstance(caller, Caller):
                self.release(caller, now)
