"""The coordinator's half of the rule that there are never two kickers.

A member acts on KICK only under a grant, which runs from a reading of the member's own clock that
it took before the grant was sent. So however late a grant arrives, it has run out FENCE_S after it
was sent. Nobody else is made kicker until then, unless the holder says that it has finished.
"""

from actors.flock.timing import FENCE_S
from protocols.flock_messages import Presence


class KickLease:
    def __init__(self, open_at: float) -> None:
        self.open_at = open_at
        self._holder: tuple[str, int] | None = None

    def granted(self, node: str, epoch: int, now: float) -> None:
        self._holder, self.open_at = (node, epoch), now + FENCE_S

    def hear(self, presence: Presence, now: float) -> None:
        """A member never returns to an order that it has finished or left behind."""
        if self._holder is None:
            return
        node, epoch = self._holder
        finished = presence.epoch > epoch or (presence.epoch == epoch and presence.done)
        if presence.node == node and finished:
            self._holder, self.open_at = None, now
