"""Every period and time-out of a flock, in seconds of the robot's own clock."""

BEAT_S = 1.0
"""Between a member's heartbeats, presences and bids, and between the coordinator's beats."""
SILENCE_S = 6.0
"""After this, a member stops and the coordinator counts a member as gone."""
WINDOW_S = 1.5
"""From an auction's first bid to its award. Cameras do not all open at once."""
COOLDOWN_S = 3.0
"""After a miss, before that member's bids count again."""
CLAIM_S = 60.0
"""To walk up and kick. This gait crosses a room in about 30 s."""
NOBODY_S = 12.0
"""With no member able to act, before a run fails."""

LEASE_S = 8.0
"""Of one grant, from the presence that it answers."""
SWING_S = 3.0
"""From asking for a kick to its end. A kick cannot be recalled, so it needs this much lease."""
FENCE_S = LEASE_S * 1.01 + 1.0
"""From a grant until its holder is surely still: the lease, clock drift and robotd's deadman."""
