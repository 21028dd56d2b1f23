"""Who may move the robot: the two leases, another's stop, and the halt."""

from dataclasses import dataclass
from enum import Enum

from actors.runtime.rpc_messages import Caller
from protocols.callers import Priority
from protocols.session import Peer


class BodyPart(Enum):
    LEGS = "legs"
    HEAD = "head"


# quackd holds a gaze by resending it each second.
LEASE_S = {BodyPart.LEGS: 1.0, BodyPart.HEAD: 2.5}
PAUSE_S = 1.0


class CommandRefusedError(Exception):
    """An intent that will not be carried out. The message says why, and what to do."""

    def __init__(self, reason: str, holder: Peer | None = None) -> None:
        super().__init__(reason)
        self.holder = holder


@dataclass(frozen=True)
class Lease:
    holder: Caller
    until: float


@dataclass
class ActiveCommand:
    """A sender that is asking for motion, whether or not it is being obeyed."""

    at: float
    stopped_by: Peer | None = None


class CommandArbiter:
    def __init__(self, halted_by: Peer | None = None) -> None:
        self.halted_by = halted_by
        self._leases: dict[BodyPart, Lease] = {}
        # By connection while it is open, then by peer, so that reconnecting shakes off no stop.
        self._pushes: dict[Caller | Peer, ActiveCommand] = {}

    @property
    def pushes(self) -> list[tuple[Caller | Peer, ActiveCommand]]:
        return list(self._pushes.items())

    @pushes.setter
    def pushes(self, pushes: list[tuple[Caller | Peer, ActiveCommand]]) -> None:
        self._pushes = dict(pushes)

    def holder(self, part: BodyPart, now: float) -> Caller | None:
        lease = self._leases.get(part)
        return lease.holder if lease and now < lease.until else None

    def check(self, part: BodyPart, caller: Caller, now: float, *, resting: bool = False) -> None:
        """Raises RefusedError unless `caller` may command `part`. A resting stick takes nothing."""
        if self.halted_by and not resting:
            raise CommandRefusedError(f'halted by {self.halted_by}: run "robotctl robot resume"')
        holder = self.holder(part, now)
        if holder is None or holder == caller:
            return
        if resting or not caller.peer.rank.outranks(holder.peer.rank):
            raise CommandRefusedError(f"{holder.peer} has the {part.value}", holder.peer)

    def check_power_down(self, caller: Caller, now: float) -> None:
        """Someone who is with the robot may always switch it off."""
        if Priority.LOCAL.outranks(caller.peer.rank):
            self.check(BodyPart.LEGS, caller, now)

    def grant(self, part: BodyPart, caller: Caller, now: float) -> None:
        self._leases[part] = Lease(caller, now + LEASE_S[part])

    def check_twist(self, caller: Caller, now: float, *, resting: bool) -> None:
        """`check` for the legs, and the rule that a stopped sender must first let go."""
        earlier = self._pushes.pop(caller, None) or self._pushes.pop(caller.peer, None)
        stopped_by = earlier.stopped_by if earlier and now - earlier.at < PAUSE_S else None
        if not resting:
            self._pushes[caller] = ActiveCommand(now, stopped_by)
        if self.halted_by and not resting:
            self._pushes[caller].stopped_by = self.halted_by
        elif stopped_by and not resting:
            raise CommandRefusedError(
                f"stopped by {stopped_by}: send a zero twist, or pause, to go on"
            )
        self.check(BodyPart.LEGS, caller, now, resting=resting)

    def stop(self, by: Peer, sparing: Caller | None = None) -> None:
        """Everyone who is pushing must let go first, or a waiting driver would take over."""
        if sparing:
            self._pushes.pop(sparing, None)
        for push in self._pushes.values():
            push.stopped_by = by

    def halt(self, caller: Caller) -> None:
        if self.halted_by is None or caller.peer.rank.outranks(self.halted_by.rank):
            self.halted_by = caller.peer
        self._leases.clear()
        self.stop(caller.peer)

    def resume(self, caller: Caller) -> None:
        rank = caller.peer.rank
        if self.halted_by and rank is not Priority.LOCAL and self.halted_by.rank.outranks(rank):
            raise CommandRefusedError(
                f"halted by {self.halted_by}: only that class, a higher one "
                "or the local socket may resume"
            )
        self.halted_by = None

    def release(self, caller: Caller, now: float) -> None:
        """A connection has closed."""
        self._leases = {part: each for part, each in self._leases.items() if each.holder != caller}
        if push := self._pushes.pop(caller, None):
            self._pushes[caller.peer] = push
        self._pushes = {who: each for who, each in self._pushes.items() if now - each.at < PAUSE_S}

    def release_all(self, now: float) -> None:
        for caller in (*self._pushes, *(lease.holder for lease in self._leases.values())):
            if isinstance(caller, Caller):
                self.release(caller, now)
