"""Gives each role to the member nearest the ball."""

import math
from collections.abc import Collection, Mapping

from actors.flock.timing import WINDOW_S

KICKER, SPOTTER = "kicker", "spotter"
UNSEAT_SHARE = 0.8
"""The last kicker keeps the role unless another bids less than this share of its distance."""


class Auction:
    """Only a member's lowest bid counts, so repeats and their order change nothing."""

    def __init__(self) -> None:
        self.bids: dict[str, dict[str, float]] = {}
        """By role, then by member."""
        self._opened_at = math.inf

    def bid(self, role: str, name: str, distance_m: float, now: float) -> None:
        self._opened_at = min(self._opened_at, now)
        offers = self.bids.setdefault(role, {})
        offers[name] = min(distance_m, offers.get(name, math.inf))

    def withdraw(self, name: str) -> None:
        for offers in self.bids.values():
            offers.pop(name, None)
        if not any(self.bids.values()):
            self.bids, self._opened_at = {}, math.inf

    def has_bid(self, name: str) -> bool:
        return any(name in offers for offers in self.bids.values())

    def award(
        self, roles: Collection[str], incumbent: str | None, now: float
    ) -> dict[str, str] | None:
        """A different member for each role, the scarcest first. None while that must wait."""
        if now < self._opened_at + WINDOW_S:
            return None
        winners: dict[str, str] = {}
        for role in sorted(roles, key=lambda role: (len(self.bids.get(role, ())), role)):
            offers = self.bids.get(role, {})
            free = {name: offers[name] for name in offers.keys() - winners.values()}
            if not free:
                return None
            winners[role] = _nearest(free, incumbent if role == KICKER else None)
        return winners


def _nearest(offers: Mapping[str, float], incumbent: str | None) -> str:
    best = min(offers, key=lambda name: (offers[name], name))
    if incumbent and incumbent in offers and offers[best] >= UNSEAT_SHARE * offers[incumbent]:
        return incumbent
    return best
