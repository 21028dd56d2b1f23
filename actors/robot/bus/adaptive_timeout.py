"""Decides how long to wait for a reply on the servo bus.

The full timeout is longer than a control tick. So once a request has gone unanswered, the wait is
short until enough replies have come on time again.
"""

SHORT_WAIT_S = 0.005
"""The wait after an unanswered request. It is also the wait for more bytes once a reply has begun:
devices answer with no gaps between them, so a pause this long means that the reply has ended."""
_REPLIES_TO_RECOVER = 10
_REPLIES_TO_BE_STABLE = 500
"""If the bus fails again before it has given this many replies in a row, the full timeout returns
only after this many replies in a row, instead of after _REPLIES_TO_RECOVER."""


class AdaptiveTimeout:
    def __init__(self, full_s: float) -> None:
        self.full_s = full_s
        self._replies_in_a_row = _REPLIES_TO_BE_STABLE
        self._replies_needed = _REPLIES_TO_RECOVER

    def wait_s(self, reply_begun: bool) -> float:
        return SHORT_WAIT_S if reply_begun or self._shortened else self.full_s

    def record(self, answered: bool) -> None:
        if answered:
            self._replies_in_a_row += 1
            return
        if not self._shortened:
            was_stable = self._replies_in_a_row >= _REPLIES_TO_BE_STABLE
            self._replies_needed = _REPLIES_TO_RECOVER if was_stable else _REPLIES_TO_BE_STABLE
        self._replies_in_a_row = 0

    def expect_silence(self) -> None:
        """Shorten the wait without counting a failure, as when a servo is rebooting."""
        if not self._shortened:
            self._replies_in_a_row = 0
            self._replies_needed = _REPLIES_TO_RECOVER

    def record_late_reply(self) -> None:
        """Restore the full timeout, because a late reply shows that the bus is only slow."""
        self._replies_in_a_row = _REPLIES_TO_BE_STABLE

    @property
    def _shortened(self) -> bool:
        return self._replies_in_a_row < self._replies_needed
