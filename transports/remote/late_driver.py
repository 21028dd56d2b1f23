"""Keeps a network peer stopped after its link was slow, until it makes a fresh move."""

import math

from protocols.robot import PAUSE_S


class LateDriver:
    """A peer that held its stick through an outage has not asked to set off again.

    It must send a zero twist, or send no twist for PAUSE_S, on a link that is not slow.
    """

    def __init__(self) -> None:
        self._stopped = False
        self._pause_began_at = -math.inf

    def stop(self, now: float) -> None:
        """Call this when a twist arrives late, or the link turns slow while the peer drives."""
        self._stopped = True
        self._pause_began_at = now

    def on_commands_lost(self, now: float) -> None:
        """The silence before `now` was the link's, and so was no pause."""
        self._pause_began_at = now

    def may_move(self, now: float, *, neutral: bool) -> bool:
        """Call this for each twist that arrives on time."""
        if neutral or now - self._pause_began_at >= PAUSE_S:
            self._stopped = False
        self._pause_began_at = now
        return not self._stopped
