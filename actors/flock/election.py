"""Replaces a coordinator that has gone silent, in a way that never lets two of them give grants.

The first coordinator names one node of each member as a voter. A voter that has heard no heartbeat
for SILENCE_TIMEOUT_S may vote, and from then on ignores the old coordinator. It takes the votes of
a majority of the run's members to win.

A coordinator gives a grant only while too few voters are free to vote to make a majority. So each
of its grants comes before the election of its successor, who waits for that grant to expire.

A restarted flockd has forgotten its vote. It has a new node id, so it is no voter.
"""

import math
from dataclasses import dataclass

from actors.flock import timing
from protocols.flock_messages import Ballot, CoordinatorHeartbeat, Presence

_PROMISE_S = 0.98 * timing.SILENCE_TIMEOUT_S
"""A voter that received a heartbeat will not vote until at least this long after it was sent."""
_BALLOT_FRESH_S = 3 * timing.HEARTBEAT_S


def majority_of(member_count: int) -> int:
    return member_count // 2 + 1


@dataclass(frozen=True)
class _HeardBallot:
    node_id: str
    stamp: float
    at: float
    ballot: Ballot


class Voter:
    """A member's side. It asks for votes only once a majority has also lost the coordinator."""

    def __init__(self, name: str, node_id: str, member_count: int, now: float) -> None:
        self.ballot = Ballot()
        self._name = name
        self._node_id = node_id
        self._majority = majority_of(member_count)
        self._quiet_since = now
        self._others: dict[str, _HeardBallot] = {}

    def on_heartbeat(self, heartbeat: CoordinatorHeartbeat, now: float) -> None:
        """The heartbeat must not be of an earlier term."""
        own = self.ballot
        voter = own.voter or self._node_id in heartbeat.voters
        if heartbeat.term > own.term or own.beat_t is None or heartbeat.t >= own.beat_t:
            self.ballot = Ballot(term=heartbeat.term, voter=voter, beat_t=heartbeat.t)
            self._quiet_since = now

    def on_presence(self, presence: Presence, now: float) -> None:
        known = self._others.get(presence.src)
        is_newest = known is None or presence.stamp >= known.stamp
        if presence.ballot and presence.ballot.voter and presence.src != self._name and is_newest:
            heard = _HeardBallot(presence.node, presence.stamp, now, presence.ballot)
            self._others[presence.src] = heard

    def tick(self, now: float, *, can_listen: bool) -> None:
        """A silence counts only if `can_listen`: the node has been connected for a moment."""
        overdue_s = now - self._quiet_since - timing.SILENCE_TIMEOUT_S
        lost = self.ballot.voter and can_listen and overdue_s > 0
        if lost != self.ballot.lost:
            self.ballot = self.ballot.model_copy(update={"lost": lost})
        if not lost:
            return
        fresh = {n: each for n, each in self._others.items() if now - each.at <= _BALLOT_FRESH_S}
        for other in fresh.values():
            if other.ballot.vote == other.node_id and other.ballot.term > self.ballot.term:
                self._vote(other.node_id, other.ballot.term, now)
                return
        ready = sorted([self._name, *(name for name, each in fresh.items() if each.ballot.lost)])
        its_turn = overdue_s > ready.index(self._name) * timing.CANDIDATE_SPACING_S
        if len(ready) >= self._majority and its_turn:
            term = max([self.ballot.term, *(each.ballot.term for each in fresh.values())])
            self._vote(self._node_id, term + 1, now)

    @property
    def has_won(self) -> bool:
        """True from its election until it hears its own first heartbeat."""
        if self.ballot.vote != self._node_id:
            return False
        ballots = [self.ballot, *(each.ballot for each in self._others.values())]
        votes = [b for b in ballots if (b.term, b.vote) == (self.ballot.term, self._node_id)]
        return len(votes) >= self._majority

    def _vote(self, node_id: str, term: int, now: float) -> None:
        self.ballot = Ballot(term=term, voter=True, vote=node_id)
        self._quiet_since = now


class Electorate:
    """A coordinator's side. Times are on the run's clock."""

    def __init__(self, member_names: tuple[str, ...], term: int) -> None:
        self._term = term
        self._majority = majority_of(len(member_names))
        self._unconfirmed: dict[str, str] = {}
        # For each member that may have a vote, the newest heartbeat that it has received.
        # An elected coordinator does not know who has one, so it assumes that all do.
        self._heard_t = dict.fromkeys(member_names if term else (), -math.inf)

    @property
    def unconfirmed_voters(self) -> tuple[str, ...]:
        return tuple(self._unconfirmed.values())

    @property
    def can_replace_its_host(self) -> bool:
        return len(self._heard_t) - 1 >= self._majority

    def on_presence(self, presence: Presence) -> None:
        """quackd's members and those of release 0.1.0 send no ballot, and never vote."""
        name = presence.src
        ballot = presence.ballot
        if ballot is None:
            return
        if name not in self._heard_t:
            self._heard_t[name] = -math.inf
            self._unconfirmed[name] = presence.node
        if ballot.voter and ballot.term == self._term and ballot.beat_t is not None:
            self._heard_t[name] = max(self._heard_t[name], ballot.beat_t)
            self._unconfirmed.pop(name, None)

    def is_unopposed(self, run_time: float) -> bool:
        """Whether it is certain that no other coordinator has been elected."""
        free = [t for t in self._heard_t.values() if run_time - t >= _PROMISE_S]
        return len(free) < self._majority
