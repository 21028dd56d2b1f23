"""Measures a peer's round-trip time with numbered pings, so that late commands can be refused."""

import itertools

PING_S = 0.1
_MAX_UNANSWERED = 200
_FIRST_RETRANSMISSION_S = 1.0


class RttMonitor:
    """Bounds the age of a peer's messages without a shared clock.

    On an ordered stream, a message that arrives after a pong was sent after that pong. So the
    message is no older than the ping that the pong answers, whose time is known on our own clock.
    """

    def __init__(self, limit_s: float, now: float) -> None:
        self._limit_s = limit_s
        self._numbers = itertools.count()
        self._unanswered: dict[int, float] = {}
        self._answered_ping_at = now
        self._backlog_until = now
        self.round_trip_s = 0.0

    def next_ping(self, now: float) -> int:
        number = next(self._numbers)
        self._unanswered[number] = now
        self._unanswered.pop(number - _MAX_UNANSWERED, None)
        return number

    def on_pong(self, number: int, now: float) -> bool:
        """Returns False if no ping with that number is waiting for its pong."""
        sent_at = self._unanswered.get(number)
        if sent_at is None:
            return False
        if not self.is_timely(now):
            # This pong ends a network outage. The delay between retransmissions doubles at each
            # try, so the peer's other streams may need the length of the outage again to recover.
            outage_s = now - self._answered_ping_at + _FIRST_RETRANSMISSION_S
            self._backlog_until = max(self._backlog_until, now + outage_s)
        self._unanswered = {n: at for n, at in self._unanswered.items() if n > number}
        self._answered_ping_at = sent_at
        self.round_trip_s = now - sent_at
        return True

    def is_timely(self, now: float) -> bool:
        """Whether a message that arrives now, on the stream that carries the pongs, is recent."""
        return max(self.round_trip_s, now - self._answered_ping_at - PING_S) <= self._limit_s

    def is_caught_up(self, now: float) -> bool:
        """Like `is_timely`, for a reliable stream without pongs, which may lag after an outage."""
        return self.is_timely(now) and now >= self._backlog_until
