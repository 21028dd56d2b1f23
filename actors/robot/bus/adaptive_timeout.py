"""How long to wait for bytes. A time-out outlasts a tick, so it cannot be paid on every tick."""

GAP_S = 0.005
"""Devices answer back to back, so this much quiet beyond the wire time ends a reply."""
_TRUST_AFTER = 10
_TRUST_AFTER_RELAPSE = 500


class AdaptiveTimeout:
    """The full time-out for a reply to begin, unless the bus has lately been silent."""

    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._replies = _TRUST_AFTER_RELAPSE
        self._trust_after = _TRUST_AFTER

    def wait_s(self, reply_begun: bool) -> float:
        return GAP_S if reply_begun or self._hurried else self.timeout_s

    def waited(self, answered: bool) -> None:
        if answered:
            self._replies += 1
            return
        if not self._hurried:
            relapse = self._replies < _TRUST_AFTER_RELAPSE
            self._trust_after = _TRUST_AFTER_RELAPSE if relapse else _TRUST_AFTER
        self._replies = 0

    def hurry(self) -> None:
        """Silence is likely, and no sign of a fault."""
        if not self._hurried:
            self._replies, self._trust_after = 0, _TRUST_AFTER

    def heard_late(self) -> None:
        """Bytes came after the wait for them had ended: the bus is slow, not dead."""
        self._replies = _TRUST_AFTER_RELAPSE

    @property
    def _hurried(self) -> bool:
        return self._replies < self._trust_after
