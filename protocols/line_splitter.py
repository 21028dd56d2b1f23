"""Splits a byte stream into lines, with a limit on their length."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TooLong:
    """Returned in place of a line that is over the limit."""

    limit_bytes: int


class LineSplitter:
    """Cuts a byte stream into lines, skipping blank ones.

    An over-long line is reported once, as soon as it passes the limit, and discarded up to its end.
    """

    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._partial = bytearray()
        self._discarding = False

    def feed(self, data: bytes) -> list[bytes | TooLong]:
        *ended, rest = data.split(b"\n")
        if not (rest or self._partial or self._discarding) and len(data) <= self._limit_bytes:
            return [line for line in ended if line.strip()]  # The usual case: short, whole lines.
        lines: list[bytes | TooLong] = []
        for piece in ended:
            lines += self._extend(piece)
            if self._partial.strip():
                lines.append(bytes(self._partial))
            self._partial.clear()
            self._discarding = False
        return lines + self._extend(rest)

    def _extend(self, piece: bytes) -> list[bytes | TooLong]:
        if self._discarding:
            return []
        if len(self._partial) + len(piece) > self._limit_bytes:
            self._partial.clear()
            self._discarding = True
            return [TooLong(self._limit_bytes)]
        self._partial += piece
        return []
