"""The periods and timeouts of a flock, in seconds of each robot's own clock."""

HEARTBEAT_S = 1.0
"""The period of heartbeats, presence messages and bids."""
SILENCE_TIMEOUT_S = 6.0
"""A member stops if the coordinator is silent for this long. Likewise, the coordinator excludes
from the run a member that is silent for this long."""
AUCTION_WINDOW_S = 1.5
"""Members bid in an auction to become the kicker. The auction stays open for this long after its
first bid, so that slower members can bid too."""
MISS_COOLDOWN_S = 3.0
"""How long a member's bids are ignored after it has missed a kick."""
CLAIM_TIMEOUT_S = 60.0
"""How long the kicker has to reach the ball and kick. It crosses a room in about 30 s."""
QUORUM_TIMEOUT_S = 12.0
"""A run fails after this long with too few members able to act."""

LEASE_S = 8.0
"""The length of the kicker's lease, which is its permission to move. The coordinator renews it by
answering the kicker's presence message with a GRANT. It counts from when the presence was sent."""
KICK_S = 3.0
"""The time allowed for a kick. A kick cannot be aborted, so it needs this much lease to start."""
FENCE_S = LEASE_S * 1.01 + 1.0
"""How long after a GRANT the kicker is certain to have stopped: the lease, 1% for clock drift, and
a second for robotd to time out the last velocity command."""

CANDIDATE_SPACING_S = 2.0
"""Members stand for election in the order of their names, this far apart, to avoid split votes."""
TAKEOVER_TIMEOUT_S = 30.0
"""A member gives a run up when it has heard no coordinator for this long."""
