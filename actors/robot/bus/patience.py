"""How long to wait for bytes. A time-out outlasts a tick, so it cannot be paid on every tick."""

GAP_S = 0.005
"""Devices answer back to back, so this much quiet beyond the wire time ends a reply."""
_HURRIED_WAITS = 500


class Patience:
    """The full time-out for a reply to begin, unless the bus has lately been silent."""

    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._hurried_waits = 0

    def wait_s(self, reply_begun: bool) -> float:
        return GAP_S if reply_begun or self._hurried_waits else self.timeout_s

    def waited(self, answered: bool) -> None:
        if not answered:
            self.hurry()
        elif self._hurried_waits:
            self._hurried_waits -= 1

    def hurry(self) -> None:
        """Silence is likely."""
        self._hurried_waits = _HURRIED_WAITS

    def heard_late(self) -> None:
        """Bytes came after the wait for them had ended: the bus is slow, not dead."""
        self._hurried_waits = 0
