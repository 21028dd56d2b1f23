"""Holds the black box's newest segments (batches of recorded ticks and commands), with no gap.

The oldest segment always has a checkpoint (saved controller state), from which a replay starts.
"""

from collections import deque

from actors.robot.blackbox.recorder import Segment
from protocols.recording import MAX_BUFFER_BYTES, WINDOW_S


class RingBuffer:
    def __init__(self) -> None:
        self._groups: deque[list[Segment]] = deque()
        """Each group starts with a segment that has a checkpoint, and is dropped as a whole."""
        self._bytes = 0

    @property
    def segments(self) -> tuple[Segment, ...]:
        return tuple(segment for group in self._groups for segment in group)

    def has_gap_before(self, segment: Segment) -> bool:
        """Whether a segment was lost before this one, or this one is from a new control actor."""
        return bool(self._groups) and segment.number != self._groups[-1][-1].number + 1

    def add(self, segment: Segment) -> None:
        """Append a segment. The caller must use a new RingBuffer if `has_gap_before` is true."""
        groups = self._groups
        if segment.checkpoint is not None:
            groups.append([])
        if not groups:
            return
        groups[-1].append(segment)
        self._bytes += _size(segment)
        while len(groups) > 1 and (
            segment.at - groups[1][0].at >= WINDOW_S or self._bytes > MAX_BUFFER_BYTES
        ):
            self._bytes -= sum(map(_size, groups.popleft()))


def _size(segment: Segment) -> int:
    return len(segment.entries) + len(segment.checkpoint or b"")
