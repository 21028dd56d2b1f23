"""The coordinator's lease on the kicker role, which ensures that there are never two kickers.

A member acts on a KICK order only while it holds the lease, which the coordinator gives it in a
GRANT message. The member counts the lease from a timestamp that it took before that message was
sent. So however late the message arrives, the member has stopped within FENCE_S seconds of the
sending. Until then the coordinator names no other kicker, unless the member reports that it has
finished.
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
        """Free the lease early if its holder has finished the order or accepted a newer one.

        This is safe because a member never resumes such an order.
        """
        if self._holder is None:
            return
        node_id, epoch = self._holder
        finished = presence.epoch > epoch or (presence.epoch == epoch and presence.done)
        if presence.node == node_id and finished:
            self._holder = None
            self.free_at = now
