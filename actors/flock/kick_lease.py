"""The coordinator's lease on the kicker role, which ensures that there are never two kickers.

A member acts on a KICK order only while it holds a grant: a permission to move that expires. Its
time is counted from a timestamp that the member took before the grant was sent. So however late a
grant arrives, the member has stopped FENCE_S after it was sent. The coordinator names no other
kicker until then, unless the member reports that it has finished. An epoch is an order's number.
"""

from actors.flock.timing import FENCE_S
from protocols.flock_messages import Presence


class KickLease:
    def __init__(self, free_at: float) -> None:
        self.free_at = free_at
        self._holder: tuple[str, int] | None = None

    def grant(self, node_id: str, epoch: int, now: float) -> None:
        self._holder = (node_id, epoch)
        self.free_at = now + FENCE_S

    def release_if_finished(self, presence: Presence, now: float) -> None:
        """An early release is safe, as a member never resumes a finished or superseded order."""
        if self._holder is None:
            return
        node_id, epoch = self._holder
        finished = presence.epoch > epoch or (presence.epoch == epoch and presence.done)
        if presence.node == node_id and finished:
            self._holder = None
            self.free_at = now
