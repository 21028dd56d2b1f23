"""The time that bytes take on a servo bus. A pty carries them at once."""

_BITS_PER_BYTE = 10
"""With the start bit and the stop bit."""


class Wire:
    """A half-duplex line: requests and replies take turns on it."""

    def __init__(self) -> None:
        self._free_at = 0.0

    def carry(self, byte_count: int, baud: int, now: float) -> float:
        """Queue bytes behind those still on the line. Returns when the last of them arrives."""
        self._free_at = max(now, self._free_at) + byte_count * _BITS_PER_BYTE / baud
        return self._free_at
