"""The coordinator's lease on the kicker role, which ensures that there are never two kickers.

A member acts on a KICK order only while it holds the lease, which the coordinator gives it in a
GRANT message. A GRANT answers the member's presence message and copies its timestamp. The lease
ends LEASE_S after that timestamp, however late the GRANT arrives. So the member has stopped at
most FENCE_S (LEASE_S plus a safety margin) after the GRANT was sent. Until then the coordinator
names no other kicker, unless the member reports that it has finished.
"""

import math

from actors.flock.timing import FENCE_S
from protocols.flock_messages import Presence


class KickLease:
    def __init__(self) -> None:
        self._holder: tuple[str, int] | None = None
        self._granted_until = -math.inf
        self._others_until = -math.inf

    @property
    def free_at(self) -> float:
        return max(self._granted_until, self._others_until)

    def wait_until(self, until: float) -> None:
        """Allow for a grant that another coordinator may have given."""
        self._others_until = max(self._others_until, until)

    def grant(self, node_id: str, epoch: int, now: float) -> None:
        self._holder = (node_id, epoch)
        self._granted_until = now + FENCE_S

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
            self._granted_until = now
