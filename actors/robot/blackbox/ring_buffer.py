"""The newest footage, with no gap in it and a checkpoint at its start."""

from collections import deque

from actors.robot.blackbox.recorder import Segment
from protocols.recording import MAX_REEL_BYTES, WINDOW_S


class RingBuffer:
    def __init__(self) -> None:
        self._chapters: deque[list[Segment]] = deque()
        """Each starts with a checkpoint."""
        self._bytes = 0

    @property
    def footage(self) -> tuple[Segment, ...]:
        return tuple(footage for chapter in self._chapters for footage in chapter)

    def is_broken_by(self, footage: Segment) -> bool:
        """Whether some was lost before this, or it is another control actor's."""
        return bool(self._chapters) and footage.number != self._chapters[-1][-1].number + 1

    def add(self, footage: Segment) -> None:
        chapters = self._chapters
        if self.is_broken_by(footage):
            chapters.clear()
            self._bytes = 0
        if footage.checkpoint is not None:
            chapters.append([])
        if not chapters:
            return
        chapters[-1].append(footage)
        self._bytes += _size(footage)
        while len(chapters) > 1 and (
            footage.at - chapters[1][0].at >= WINDOW_S or self._bytes > MAX_REEL_BYTES
        ):
            self._bytes -= sum(map(_size, chapters.popleft()))


def _size(footage: Segment) -> int:
    return len(footage.entries) + len(footage.checkpoint or b"")
