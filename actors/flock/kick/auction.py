"""An auction for the roles of kicker and spotter. Members bid their distance to the ball."""

import math
from collections.abc import Collection

from actors.flock.timing import AUCTION_WINDOW_S

KICKER = "kicker"
SPOTTER = "spotter"
TAKEOVER_RATIO = 0.8
"""A bid is a distance to the ball. To replace the last kicker, a member must bid less than
this fraction of that kicker's bid."""


class Auction:
    """Only a member's lowest bid counts, so repeated or reordered bids change nothing."""

    def __init__(self) -> None:
        self.bids: dict[str, dict[str, float]] = {}  # Distances, by role and then by member.
        self._opened_at = math.inf

    def bid(self, role: str, name: str, distance_m: float, now: float) -> None:
        self._opened_at = min(self._opened_at, now)
        offers = self.bids.setdefault(role, {})
        offers[name] = min(distance_m, offers.get(name, math.inf))

    def withdraw(self, name: str) -> None:
        for offers in self.bids.values():
            offers.pop(name, None)
        if not any(self.bids.values()):
            self.bids.clear()
            self._opened_at = math.inf

    def has_bid(self, name: str) -> bool:
        return any(name in offers for offers in self.bids.values())

    def award(
        self, roles: Collection[str], last_kicker: str | None, now: float
    ) -> dict[str, str] | None:
        """A different winner for each role. None while bidding is open or bidders are too few."""
        if now < self._opened_at + AUCTION_WINDOW_S:
            return None
        winners: dict[str, str] = {}
        # Fill the role with the fewest bids first, before other roles use up its few bidders.
        for role in sorted(roles, key=lambda role: (len(self.bids.get(role, ())), role)):
            offers = self.bids.get(role, {})
            candidates = offers.keys() - winners.values()
            if not candidates:
                return None
            best_m, winner = min((offers[name], name) for name in candidates)
            if role == KICKER and last_kicker and last_kicker in candidates:
                winner = winner if best_m < TAKEOVER_RATIO * offers[last_kicker] else last_kicker
            winners[role] = winner
        return winners
