"""How late and how fast a peer is."""

import itertools

PING_S = 0.1
_REMEMBERED_PINGS = 200
_FIRST_RETRANSMISSION_S = 1.0


class RttMonitor:
    """Dates a peer's messages without its clock: what follows an echo was sent after the ping."""

    def __init__(self, limit_s: float, now: float) -> None:
        self._limit_s = limit_s
        self._numbers = itertools.count()
        self._unanswered: dict[int, float] = {}
        self._proven_at = self._settles_at = now
        self.round_trip_s = 0.0

    def ping(self, now: float) -> int:
        number = next(self._numbers)
        self._unanswered[number] = now
        self._unanswered.pop(number - _REMEMBERED_PINGS, None)
        return number

    def echo(self, number: int, now: float) -> bool:
        """False if it answers no ping that is still open."""
        sent_at = self._unanswered.get(number)
        if sent_at is None:
            return False
        if not self.timely(now):
            # Retransmissions back off by doubling, so the next may be a whole gap away.
            overdue_s = now - self._proven_at + _FIRST_RETRANSMISSION_S
            self._settles_at = max(self._settles_at, now + overdue_s)
        self._unanswered = {n: at for n, at in self._unanswered.items() if n > number}
        self._proven_at, self.round_trip_s = sent_at, now - sent_at
        return True

    def timely(self, now: float) -> bool:
        """Whether a message that arrives now, in line with the echoes, is recent."""
        return max(self.round_trip_s, now - self._proven_at - PING_S) <= self._limit_s

    def settled(self, now: float) -> bool:
        """The same for another reliable stream on the same path, which may still be catching up."""
        return self.timely(now) and now >= self._settles_at


class Allowance:
    """A steady rate, and a burst of two seconds' worth."""

    def __init__(self, per_s: float, now: float) -> None:
        self._per_s, self._left, self._at = per_s, 2 * per_s, now

    def spend(self, now: float) -> bool:
        earned = (now - self._at) * self._per_s
        self._left, self._at = min(2 * self._per_s, self._left + earned) - 1, now
        return self._left >= 0
